"""Convolutions that keep their weights in oneDNN's layout.

torch rearranges them in every call, which is over a third of the time that one image takes.
"""

from typing import Any

import torch
from torch import Tensor, nn


class PackedConv2d(nn.Conv2d):
    """For frozen weights on a CPU. It calls the operators that torch's own compiler uses for them."""

    packed: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        geometry = (self.padding, self.stride, self.dilation, self.groups)
        if self.packed is None:  # the best layout depends on the maps' size
            self.packed = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *geometry, input.shape)
        maps = input.to(self.weight.dtype)
        return torch.ops.mkldnn._convolution_pointwise(maps, self.packed, self.bias, *geometry, "none", [], "")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"packed": None}  # oneDNN's tensors cannot be copied or pickled


def pack_convolutions(frozen: nn.Module) -> None:
    if not (torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")):
        return
    for layer in frozen.modules():
        if type(layer) is nn.Conv2d and _is_ordinary(layer):
            layer.__class__ = PackedConv2d


def _is_ordinary(layer: nn.Conv2d) -> bool:
    return layer.groups == 1 and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
