"""Export a model, and write it only if ONNX Runtime agrees with it."""

from pathlib import Path

import numpy as np
import onnx
import torch

from clepr.common.errors import InputError
from clepr.common.files import write_bytes, write_text
from clepr.common.progress import log
from clepr.export import deepstream, int8
from clepr.export.graph import INPUT, OUTPUT, Session, trace
from clepr.export.inputs import Input, input_for, resized
from clepr.export.runtimes import Runtime, describe_input
from clepr.models.encoder import Encoder
from clepr.models.model_file import StoredModel

LEAST_COSINE = 0.999
GOOD_INT8_COSINE = 0.95
USEFUL_INT8_SHARE = 0.75  # of the float file's size; a ResNet keeps 0.3 to 0.6


def export_onnx(stored: StoredModel, path: Path, runtime: Runtime, calibration: list[str] | None = None) -> None:
    """With `calibration`, the paths of some crops, the file is in int8."""
    encoder, size = stored.encoder.eval(), stored.encoder.architecture.size
    config = deepstream.config_path(path) if runtime == Runtime.deepstream else None
    sample = None if calibration is None else int8.draw_sample(calibration, size)
    first = input_for(runtime, size)
    model = trace(first, encoder)
    session = Session(model.SerializeToString(), first)
    if not (cosine := _lowest_cosine(encoder, session)) >= LEAST_COSINE:
        raise InputError(
            f"ONNX Runtime's embeddings differ from the model's (cosine {cosine:.4f}). Nothing was written."
        )
    log.info(f"In float32, ONNX Runtime agrees with the model (cosine {cosine:.5f}).")
    if runtime == Runtime.opencv and any(node.op_type == "Softmax" for node in model.graph.node):
        log.warning("This is a transformer, and OpenCV 4.11 and 5.1 crash on some. A ResNet is safe.")
    if sample:
        model = _in_int8(model, first, session, sample)
    about = {"fingerprint": stored.fingerprint, "runtime": runtime.value, "input": describe_input(runtime, size)}
    if stored.threshold:
        about["threshold"] = str(stored.threshold["similarity"])
    onnx.helper.set_model_props(model, about)
    write_bytes(path, model.SerializeToString())
    log.info(f"Wrote {path}. Input `{INPUT}`: {about['input']}. Output `{OUTPUT}`: {encoder.dimensions} values each.")
    if config:
        write_text(config, deepstream.config_text(path, size, encoder.dimensions))
        log.info(f"Wrote {config}, the ReID section of the tracker's config. It has not been tried in DeepStream.")


@torch.no_grad()
def _lowest_cosine(encoder: Encoder, session: Session) -> float:
    height, width = size = encoder.architecture.size
    rng = np.random.default_rng(0)
    cosines = []
    for count, shape in ((1, size), (3, (height // 2, width // 2 + 1)), (5, (3 * height, 2 * width + 1))):
        images = resized(rng.integers(0, 256, (count, 8, 4, 3), np.uint8), shape)
        expected = encoder(torch.from_numpy(resized(images, size))).embedding
        cosines.append((expected.numpy() * session(images)).sum(1).min())
    return float(np.min(cosines))


def _in_int8(model: onnx.ModelProto, first: Input, exact: Session, sample: int8.Sample) -> onnx.ModelProto:
    log.info(f"Calibrating on {len(sample.calibrated):,} images.")
    float_bytes, model = model.ByteSize(), int8.quantised(model, first, sample.calibrated)
    if model.ByteSize() > USEFUL_INT8_SHARE * float_bytes:
        log.warning("int8 covers only convolutions, and most of this network is something else. It will gain little.")
    rough = Session(model.SerializeToString(), first)
    agreement = int8.agreement(exact(sample.compared), rough(sample.compared))
    print(agreement)
    if not agreement.cosine >= GOOD_INT8_COSINE:
        log.warning("This network loses much in int8. Export it without --int8, unless you have scored the file.")
    return model
