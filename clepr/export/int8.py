"""The convolutions in 8 bits, by ONNX Runtime's quantiser, and how far that moves the rankings."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from clepr.common.errors import InputError
from clepr.common.progress import log
from clepr.common.threads import blocks
from clepr.data.decode import decode_leniently
from clepr.export.graph import BATCH, INPUT
from clepr.export.inputs import Input

FEWEST_IMAGES, MOST_CALIBRATED, MOST_COMPARED = 16, 256, 1000
NEIGHBOURS = 10
BETWEEN_CONVOLUTIONS = ("Add", "Relu", "MaxPool")


@dataclass(frozen=True)
class Sample:
    calibrated: np.ndarray
    compared: np.ndarray  # other images, so that the agreement is what new ones will see


@dataclass(frozen=True)
class Agreement:
    images: int
    cosine: float  # the mean, of an image's two embeddings
    same_first: float  # the share of the images whose best match stays
    neighbours: int
    same_neighbours: float  # the share of that many best matches that stay among them

    def __str__(self) -> str:
        return (
            f"On {self.images:,} images that it was not calibrated on, int8 keeps the float model's first match for "
            f"{self.same_first:.1%}, and {self.same_neighbours:.1%} of its first {self.neighbours} matches. "
            f"The mean cosine of their embeddings is {self.cosine:.4f}."
        )


def draw_sample(paths: list[str], size: tuple[int, int]) -> Sample:
    """From all over the list, which may be sorted by camera or by time."""
    rows = np.random.default_rng(0).permutation(len(paths))[: MOST_CALIBRATED + MOST_COMPARED]
    images: list[np.ndarray] = []
    for pixels, faults in decode_leniently([paths[row] for row in rows], size, len(rows)):
        images += [image for row, image in enumerate(pixels) if row not in faults]
        if faults:
            log.warning(f"Left out {len(faults):,} images that cannot be read, such as {next(iter(faults.values()))}")
    if len(images) < FEWEST_IMAGES:
        raise InputError(f"--int8 needs {FEWEST_IMAGES} readable crops or more, and got {len(images)}.")
    return Sample(*np.split(np.stack(images), [min(MOST_CALIBRATED, len(images) // 2)]))


class Batches(quantization.CalibrationDataReader):
    def __init__(self, pixels: np.ndarray, first: Input) -> None:
        self.feeds = ({INPUT: first.feed(pixels[block])} for block in blocks(len(pixels), BATCH))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantised(model: onnx.ModelProto, first: Input, pixels: np.ndarray) -> onnx.ModelProto:
    nodes = _convolutional_nodes(model.graph)
    with tempfile.TemporaryDirectory() as scratch:
        source, result = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        onnx.save(model, source)
        logging.disable(logging.WARNING)  # it advises a preparation that torch's exporter has done
        try:
            quantization.quantize_static(
                source,
                result,
                Batches(pixels, first),
                op_types_to_quantize=["Conv", *BETWEEN_CONVOLUTIONS],
                nodes_to_quantize=nodes,
                per_channel=True,
                reduce_range=True,  # with full weights, the sums of an x86 without VNNI overflow
                activation_type=quantization.QuantType.QUInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(result)


def _convolutional_nodes(graph: onnx.GraphProto) -> list[str]:
    """The preprocessing, pooling and head stay in float: they are quick, and magnify errors."""
    names, outputs = [], set[str]()
    for node in graph.node:
        if node.op_type == "Conv" or (node.op_type in BETWEEN_CONVOLUTIONS and outputs.issuperset(node.input)):
            names.append(node.name)
            outputs.update(node.output)
    return names


def agreement(exact: np.ndarray, rough: np.ndarray) -> Agreement:
    """Each image is searched for among the others, with each of the two models."""
    count = min(NEIGHBOURS, len(exact) // 2)
    expected, found = (_best_matches(each, count) for each in (exact, rough))
    return Agreement(
        len(exact),
        float((exact * rough).sum(1).mean()),
        float((expected[:, 0] == found[:, 0]).mean()),
        count,
        float((expected[:, :, None] == found[:, None]).any(2).mean()),
    )


def _best_matches(embeddings: np.ndarray, count: int) -> np.ndarray:
    similarities = embeddings @ embeddings.T
    np.fill_diagonal(similarities, -np.inf)
    return np.argsort(-similarities, 1, kind="stable")[:, :count]
