"""What each runtime feeds a model. `clepr --help` reads this file, so it imports nothing slow."""

from dataclasses import dataclass
from enum import StrEnum

Colour = tuple[float, float, float]


class Runtime(StrEnum):
    onnxruntime = "onnxruntime"
    boxmot = "boxmot"
    ultralytics = "ultralytics"
    opencv = "opencv"
    openvino = "openvino"
    deepstream = "deepstream"


@dataclass(frozen=True)
class Scaling:
    """The runtime resizes each crop itself, and feeds `(pixel - offset) / divisor` as float RGB planes."""

    in_words: str = "from 0 to 255"
    offset: Colour = (0, 0, 0)
    divisor: Colour = (1, 1, 1)


# ONNX Runtime has none: that file takes bytes of any size.
SCALINGS = {
    Runtime.boxmot: Scaling("by ImageNet's mean and deviation", (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    Runtime.ultralytics: Scaling("from 0 to 1", divisor=(255, 255, 255)),
    Runtime.opencv: Scaling(),
    Runtime.openvino: Scaling(),
    Runtime.deepstream: Scaling(),
}
WHY_NO_INT8 = {
    Runtime.deepstream: "TensorRT does not take ONNX Runtime's unsigned 8-bit values",
}


def describe_input(runtime: Runtime, size: tuple[int, int]) -> str:
    if scaling := SCALINGS.get(runtime):
        return f"RGB floats of shape (batch, 3, {size[0]}, {size[1]}), scaled {scaling.in_words}"
    return "RGB bytes of shape (batch, height, width, 3), of any size"
