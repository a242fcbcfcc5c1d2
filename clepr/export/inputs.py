"""From a runtime's input to the encoder's, inside the exported graph."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from clepr.data.decode import ImageLike, decode
from clepr.export.runtimes import SCALINGS, Runtime, Scaling


class AnySize(nn.Module):
    """Takes bytes of shape (batch, height, width, 3), and resizes them as `decode` does."""

    free_axes = ("batch", "height", "width")

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size

    def forward(self, images: Tensor) -> Tensor:
        planes = images.permute(0, 3, 1, 2).float()
        for length in reversed(self.size):  # the width, then the height, each rounded to bytes
            planes = (planes @ bicubic_weights(planes.shape[3], length)).round().clamp(0, 255).mT
        return planes.permute(0, 2, 3, 1)

    def feed(self, pixels: np.ndarray) -> np.ndarray:
        """What the runtime is given for a batch of images."""
        return pixels


class Scaled(nn.Module):
    """Takes planes that the runtime has resized and scaled, and undoes the scaling."""

    free_axes = ("batch",)

    def __init__(self, size: tuple[int, int], scaling: Scaling) -> None:
        super().__init__()
        self.size, self.scaling = size, scaling

    def forward(self, images: Tensor) -> Tensor:
        divisor, offset = (torch.tensor(each).float() for each in (self.scaling.divisor, self.scaling.offset))
        return images.permute(0, 2, 3, 1) * divisor + offset

    def feed(self, pixels: np.ndarray) -> np.ndarray:
        scaled = (resized(pixels, self.size) - self.scaling.offset) / self.scaling.divisor
        return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2), np.float32)


Input = AnySize | Scaled


def input_for(runtime: Runtime, size: tuple[int, int]) -> Input:
    return Scaled(size, SCALINGS[runtime]) if runtime in SCALINGS else AnySize(size)


def resized(images: np.ndarray | Sequence[ImageLike], size: tuple[int, int]) -> np.ndarray:
    return np.stack([decode(image, size) for image in images])


def bicubic_weights(old: int, new: int) -> Tensor:
    """Pillow's filter as an (old, new) matrix, since OpenVINO ignores the `antialias` of ONNX's own Resize."""
    sources, targets = torch.arange(old)[:, None], torch.arange(new)
    # In whole numbers for as long as it can be: a runtime may compute floats in 16 bits.
    old_length = sources[-1] + 1
    unit = 2 * old_length.clamp(min=new)
    offsets = (2 * sources + 1) * new - (2 * targets + 1) * old_length
    x = torch.minimum(offsets.abs(), 2 * unit).float() / unit.float()
    weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (x - 1) * (x - 2) * (x - 2))
    return weights / weights.sum(0)
