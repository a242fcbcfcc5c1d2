"""`clepr init --weights`."""

import os
from pathlib import Path

from clepr.models.checkpoints import is_ibn, read_tensors
from clepr.models.encoder import imagenet_encoder
from clepr.settings.schema import Params


def starting_from(params: Params, weights: Path) -> Params:
    """The file is loaded as training will load it, so that one that does not fit is refused now."""
    network = {"weights": os.path.abspath(weights), "ibn": is_ibn(read_tensors(weights))}
    params = params.overlay({"network": network})
    imagenet_encoder(params.network, params.size.person)
    return params
