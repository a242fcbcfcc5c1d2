"""timm's networks, made fit for re-identification. timm takes seconds to import, so that waits until it is needed."""

import logging
from typing import Any

import torch
from torch import Tensor, nn

from clepr.common.errors import InputError

LONGEST_WAIT = 24 * 3600  # seconds


class InstanceBatchNorm(nn.Module):
    """IBN-a (Pan et al. 2018), with the key names of its authors' weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.shares = [channels // 2, channels - channels // 2]
        self.IN = nn.InstanceNorm2d(self.shares[0], affine=True)
        self.BN = nn.BatchNorm2d(self.shares[1])

    def forward(self, maps: Tensor) -> Tensor:
        first, second = maps.split(self.shares, 1)
        joined = torch.cat([self.IN(first).to(maps.dtype), self.BN(second)], 1)
        return joined.contiguous(memory_format=torch.channels_last)


def build_backbone(name: str, size: tuple[int, int], last_stride: int, ibn: bool, download: bool = False) -> Any:
    import timm

    # A prefix such as `hf-hub:` would let a model file send us to the network.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"`network.backbone`: timm has no model `{name}`.")
    try:
        config = timm.models.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise InputError(f"`network.backbone`: {error}") from None
    sized: dict[str, Any] = {"img_size": size} if config and config.fixed_input_size else {}
    if download:
        _prepare_hub()
    try:
        backbone: Any = timm.create_model(name, pretrained=download, num_classes=0, **sized)
    except Exception as error:  # the hub's client raises many kinds
        reason = str(error).partition("\n")[0]
        if download:
            raise InputError(
                f"Cannot get the weights of {name} ({reason}). To use a local file, set `network.weights`."
            ) from error
        raise InputError(f"{name} cannot take images of {size[0]}×{size[1]}: {reason}") from error
    if isinstance(backbone, timm.models.ResNet):
        _adapt_resnet(backbone, last_stride, ibn)
    elif ibn:
        raise InputError(f"`network.ibn` needs a ResNet, and {name} is none.")
    return backbone


def _prepare_hub() -> None:
    from huggingface_hub import constants

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it nags for a token
    # Behind a slow mirror, people set these to years, and the hub's client then fails to connect at all.
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, name, min(getattr(constants, name), LONGEST_WAIT))


def _adapt_resnet(resnet: Any, last_stride: int, ibn: bool) -> None:
    if last_stride == 1:
        for name, layer in list(resnet.layer4[0].named_modules()):
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
            elif getattr(layer, "stride", None) == 2 and not list(layer.children()):  # pooling
                resnet.layer4[0].set_submodule(name, nn.Identity())
    if ibn:
        for block in (*resnet.layer1, *resnet.layer2, *resnet.layer3):
            block.bn1 = InstanceBatchNorm(block.bn1.num_features)
