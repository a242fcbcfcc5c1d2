"""Changes that leave a graph's result as it is, and let OpenCV 4 run it on batches of any size."""

from typing import Any

import onnx
from onnxscript import rewriter
from onnxscript.rewriter.pattern import RewriteRule


def _keeps_its_shape(context: Any, rows: Any, **_: object) -> bool:
    return rows.shape is not None and rows.shape == context.root.outputs[0].shape


def _is_over_the_image(_: object, maps: Any, axes: Any) -> bool:
    is_planes = maps.shape is not None and len(maps.shape) == 4
    return is_planes and axes.const_value is not None and sorted(axes.const_value.numpy() % 4) == [2, 3]


RULES = [
    # OpenCV settles the shape of an Expand as it loads the file.
    RewriteRule(
        lambda op, rows, lengths, shape: op.Div(rows, op.Expand(lengths, shape)),
        lambda op, rows, lengths, shape: op.Div(rows, lengths),
        _keeps_its_shape,
    ),
    # It forgets `keepdims=0` when the size of the batch changes.
    RewriteRule(
        lambda op, maps, axes: op.ReduceMean(maps, axes, keepdims=0),
        lambda op, maps, axes: op.Flatten(op.ReduceMean(maps, axes, keepdims=1)),
        _is_over_the_image,
    ),
]


def portable(model: onnx.ModelProto) -> onnx.ModelProto:
    return rewriter.rewrite(model, RULES)
