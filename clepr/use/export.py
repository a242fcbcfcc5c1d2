"""Export to ONNX, with the preprocessing inside."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from clepr.common.errors import InputError
from clepr.common.files import write_bytes
from clepr.data.decode import decode
from clepr.models.encoder import Encoder
from clepr.models.model_file import StoredModel

OPSET = 18
LEAST_COSINE = 0.999
PILLOW_BICUBIC = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}


class WithResizing(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, images: Tensor) -> Tensor:
        """Bytes of shape (batch, height, width, 3), of any size, to unit rows."""
        size = self.encoder.architecture.size
        planes = images.permute(0, 3, 1, 2).float()
        # As `decode` does it: the width, then the height, each rounded to bytes.
        for axis in (3, 2):
            shape = [*planes.shape[:axis], size[axis - 2], *planes.shape[axis + 1 :]]
            sizes = torch.tensor([size[axis - 2]])
            attributes: dict = PILLOW_BICUBIC | {"axes": [axis]}
            inputs = (planes, None, None, sizes)
            planes = torch.onnx.ops.symbolic(
                "Resize", inputs, attributes, dtype=planes.dtype, shape=shape, version=OPSET
            )
            planes = planes.round().clamp(0, 255)
        return self.encoder(planes.permute(0, 2, 3, 1)).embedding


def export_onnx(stored: StoredModel, path: Path) -> float:
    """Write the file only if ONNX Runtime agrees with the model, and return their lowest cosine."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError("Export needs the `onnx` extra: pip install onnx onnxruntime onnxscript")
    encoder = stored.encoder.eval()
    free = {axis: torch.export.Dim(name) for axis, name in enumerate(("batch", "height", "width"))}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            WithResizing(encoder).eval(),
            (torch.zeros(2, 50, 40, 3, dtype=torch.uint8),),
            input_names=["images"],
            output_names=["embeddings"],
            dynamic_shapes=(free,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    program.model.metadata_props["fingerprint"] = stored.fingerprint
    if stored.threshold:
        program.model.metadata_props["threshold"] = str(stored.threshold["similarity"])
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    content = proto.SerializeToString()
    if not (cosine := _lowest_cosine(encoder, content)) >= LEAST_COSINE:
        raise InputError(
            f"ONNX Runtime's embeddings differ from the model's (cosine {cosine:.4f}). Nothing was written."
        )
    write_bytes(path, content)
    return cosine


@torch.no_grad()
def _lowest_cosine(encoder: Encoder, content: bytes) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    height, width = size = encoder.architecture.size
    rng = np.random.default_rng(0)
    cosines = []
    for count, shape in ((1, (width, height)), (3, (width // 2 + 1, height // 2)), (5, (2 * width + 1, 3 * height))):
        images = [Image.fromarray(rng.integers(0, 256, (8, 4, 3), np.uint8)).resize(shape) for _ in range(count)]
        expected = encoder(torch.from_numpy(np.stack([decode(image, size) for image in images]))).embedding
        found = session.run(None, {"images": np.array(images)})[0]
        cosines.append((expected.numpy() * found).sum(1).min())
    return float(np.min(cosines))
