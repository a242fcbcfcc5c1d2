"""A backbone's weights from a local file."""

from pathlib import Path
from typing import Any

from clepr.common.errors import InputError


def load_weights(backbone: Any, path: Path) -> None:
    """Every weight of the backbone must be in the file. Others, such as a classifier's, may be."""
    import timm

    if not path.is_file():
        raise InputError(f"`network.weights`: {path} does not exist.")
    try:
        state = timm.models.load_state_dict(str(path), weights_only=True)
        if hasattr(backbone, "pos_embed"):
            state = timm.models.vision_transformer.checkpoint_filter_fn(state, backbone)  # resizes it
        missing = backbone.load_state_dict(state, strict=False).missing_keys
    except Exception as error:  # unpickling raises many kinds
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"`network.weights`: {path} holds no weights for this backbone ({reason}).") from error
    if missing:
        raise InputError(f"`network.weights`: {path} lacks {len(missing)} weights, such as {missing[0]}.")
