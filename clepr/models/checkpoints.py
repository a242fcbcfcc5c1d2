"""A backbone's weights from a local file: timm's or torchvision's, or another re-identification project's."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from clepr.common.errors import InputError, printable, some, within
from clepr.models.pickles import unpickled

Tensors = dict[str, Tensor]
# Where a training checkpoint keeps the network. An average of the weights comes first, as in timm.
ENTRIES = ("state_dict_ema", "model_ema", "state_dict", "model")
WRAPPERS = re.compile(r"^((module|_orig_mod|backbone|base)\.)+")
# SpCL, MMT and Cluster Contrast number a ResNet's parts. The stem's other parts have no weights, and vary in number.
STEM, STAGES = ("conv1", "bn1"), ("layer1", "layer2", "layer3", "layer4")
# All that comes after the backbone, where clepr puts its own, and fast-reid's copy of ImageNet's mean and deviation.
HEADS = {"fc", "classifier", "head", "heads", "feat", "feat_bn", "gap", "bottleneck", "pixel_mean", "pixel_std"}
KNOWN_RESNETS = (
    *("resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "wide_resnet50_2", "wide_resnet101_2"),
    *("resnext50_32x4d", "resnext101_32x8d", "seresnet50", "resnet26d", "resnet50d", "resnet101d"),
)


def load_weights(backbone: Any, path: Path) -> None:
    """Each weight of the backbone must be in the file, and each tensor of the file in the backbone or in a head."""
    with within("`network.weights`"):
        tensors = read_tensors(path)
        if hasattr(backbone, "pos_embed") and "pos_embed" in tensors:
            tensors = _with_resized_positions(tensors, backbone)
        own = backbone.state_dict()
        classifiers = backbone.pretrained_cfg.get("classifier") or ()
        classifiers = [classifiers] if isinstance(classifiers, str) else classifiers
        heads = HEADS | {name.partition(".")[0] for name in classifiers}
        tensors = {name: each for name, each in tensors.items() if name in own or name.partition(".")[0] not in heads}
        if misfit := _misfit(tensors, own):
            name = backbone.pretrained_cfg["architecture"]
            raise InputError(f"{path} does not fit {name}: {misfit}.{_advice(tensors, own)}")
        if broken := [name for name, tensor in tensors.items() if not tensor.isfinite().all()]:
            raise InputError(f"{path} holds weights that are not finite: {some(broken, 1)}.")
        backbone.load_state_dict(own | tensors)


def read_tensors(path: Path) -> Tensors:
    """The network's, under timm's names."""
    content = _read(path)
    for entry in ENTRIES:
        if isinstance(content, Mapping) and isinstance(content.get(entry), Mapping):
            content = content[entry]
            break
    items = content.items() if isinstance(content, Mapping) else ()
    tensors = {WRAPPERS.sub("", str(name)): value for name, value in items if isinstance(value, Tensor)}
    if not tensors:
        raise InputError(f"{path} holds no weights, at its top or under {', '.join(ENTRIES)}.")
    # SpCL keeps each BatchNorm twice, for the source and for the target, and scores with the target's.
    tensors = {name.replace(".BN_T.", "."): each for name, each in tensors.items() if ".BN_S." not in name}
    return _with_named_parts(tensors)


def is_ibn(tensors: Tensors) -> bool:
    return any(".IN." in name for name in tensors)


def _read(path: Path) -> object:
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        with path.open("rb") as file:
            if file.read(9).endswith(b"{"):  # the length of a safetensors header, and then its JSON
                return load_file(path)
            file.seek(0)
            return unpickled(file)
    except Exception as error:  # unpickling raises many kinds
        if isinstance(error, pickle.UnpicklingError) and (kind := re.search(r"GLOBAL (\S+)", str(error))):
            raise InputError(
                f"{path} holds a Python object ({printable(kind[1])}), and opening that would run code. "
                "In the project that wrote it, save the network's `state_dict()` alone."
            ) from error
        raise InputError(f"{path} is not a safetensors file or a PyTorch checkpoint, or it is damaged.") from error


def _with_named_parts(tensors: Tensors) -> Tensors:
    numbers = sorted({first for name in tensors if (first := name.partition(".")[0]).isdecimal()}, key=int)
    if len(numbers) != len(STEM + STAGES):
        return tensors
    parts = dict(zip(numbers, STEM + STAGES, strict=True))
    return {re.sub(r"^\d+(?=\.)", lambda number: parts[number[0]], name): each for name, each in tensors.items()}


def _with_resized_positions(tensors: Tensors, transformer: Any) -> Tensors:
    from timm.models.vision_transformer import checkpoint_filter_fn

    try:
        return checkpoint_filter_fn(tensors, transformer)
    except (RuntimeError, ValueError):  # another network's: the shapes will say how it differs
        return tensors


def _misfit(tensors: Tensors, own: Tensors) -> str:
    """The first way in which they differ. Old files do not count their BatchNorms' batches."""
    if missing := [name for name in own if name not in tensors and not name.endswith("num_batches_tracked")]:
        return f"it lacks {some(missing, 1)}"
    if left_over := [name for name in tensors if name not in own]:
        return f"there is no place for its {some(left_over, 1)}"
    if reshaped := [name for name in tensors if tensors[name].shape != own[name].shape]:
        return f"it has another shape for {some(reshaped, 1)}"
    return ""


def _advice(tensors: Tensors, own: Tensors) -> str:
    import timm

    if _convolutions(tensors) == _convolutions(own):
        return f" Set `network.ibn` to {str(is_ibn(tensors)).lower()}." if is_ibn(tensors) != is_ibn(own) else ""
    if any(name.startswith("NL_") for name in tensors):
        return " It has fast-reid's non-local blocks, which timm's ResNets lack."
    for name in KNOWN_RESNETS:
        with torch.device("meta"):
            if _convolutions(timm.create_model(name).state_dict()) == _convolutions(tensors):
                return f" It fits {name}: give that as --backbone, or as `network.backbone`."
    return ""


def _convolutions(tensors: Tensors) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items() if tensor.ndim == 4}
