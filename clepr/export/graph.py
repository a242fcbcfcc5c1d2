"""An encoder as an ONNX graph, and that graph at work in ONNX Runtime."""

import logging
import warnings

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from clepr.common.threads import blocks, cores
from clepr.export.inputs import Input
from clepr.export.rewrites import portable
from clepr.models.encoder import Encoder

INPUT, OUTPUT = "images", "embeddings"
OPSET, FILE_FORMAT = 18, 8  # the oldest format that has this opset; some trackers pin a runtime that reads no newer one
BATCH = 16


class Exported(nn.Module):
    def __init__(self, first: Input, encoder: Encoder) -> None:
        super().__init__()
        self.first, self.encoder = first, encoder

    def forward(self, images: Tensor) -> Tensor:
        return self.encoder(self.first(images)).embedding


def trace(first: Input, encoder: Encoder) -> onnx.ModelProto:
    example = torch.from_numpy(first.feed(np.zeros((2, 50, 40, 3), np.uint8)))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Exported(first, encoder).eval(),
            (example,),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({axis: torch.export.Dim(name) for axis, name in enumerate(first.free_axes)},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    model = portable(program.model_proto)
    graph = model.graph
    # These hold stack traces with local paths, and need a newer format.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    model.ir_version = FILE_FORMAT
    return model


class Session:
    def __init__(self, content: bytes, first: Input) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores()  # by itself it takes every core, also those that we were not given
        self.session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self.first = first

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        feeds = ({INPUT: self.first.feed(pixels[block])} for block in blocks(len(pixels), BATCH))
        return np.concatenate([self.session.run(None, feed)[0] for feed in feeds])
