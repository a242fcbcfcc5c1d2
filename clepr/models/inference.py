"""Embed images as quickly as the hardware allows."""

import copy
from itertools import pairwise
from typing import Any

import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_weights

from clepr.common.hardware import without_tf32
from clepr.models.encoder import Encoder

# A CPU is quickest on batches that stay in its cache.
PIXELS_PER_BATCH = {"cpu": 2**19, "cuda": 2**23}


class Embedder:
    """A frozen copy of an encoder: BatchNorm folded into the convolutions, and weights cast once."""

    def __init__(self, encoder: Encoder, device: torch.device, dtype: torch.dtype) -> None:
        self.encoder = copy.deepcopy(encoder).eval().requires_grad_(False)
        self.dtype = dtype
        self.batch_size = max(1, PIXELS_PER_BATCH[device.type] // encoder.architecture.area)
        if isinstance(self.encoder.backbone, ResNet):
            _fold_batchnorms(self.encoder.backbone)
        for layer in self.encoder.backbone.modules():
            if type(layer) in (nn.Conv2d, nn.Linear):
                layer.to(self.dtype)
        place(self.encoder, device)

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        with without_tf32():
            return self.encoder(pixels, self.dtype).embedding


def place[M: nn.Module](module: M, device: torch.device) -> M:
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _fold_batchnorms(resnet: nn.Module) -> None:
    """In a ResNet, a BatchNorm that is declared right after a convolution also runs right after it."""
    for parent in list(resnet.modules()):
        layers: list[tuple[str, Any]] = list(parent.named_children())
        for (_, conv), (name, norm) in pairwise(layers):
            if type(conv) is nn.Conv2d and isinstance(norm, _BatchNorm):
                statistics: Any = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
                conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
                setattr(parent, name, getattr(norm, "act", nn.Identity()))
