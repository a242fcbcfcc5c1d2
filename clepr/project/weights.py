"""`clepr init --backbone` and `--weights`: the network to start from, and the schedule that suits it."""

import math
import os
from pathlib import Path

from clepr.methods.files import built_in_names
from clepr.methods.registry import settings_of
from clepr.models.batchnorm import batchnorms
from clepr.models.checkpoints import is_ibn, read_tensors
from clepr.models.encoder import Encoder, architecture_of, imagenet_encoder
from clepr.models.model_file import is_model, read_model
from clepr.models.start import BACKBONE_KEYS, earlier_model
from clepr.settings.methods import Training
from clepr.settings.schema import Params

RATE_WITHOUT_BATCHNORM = 0.1  # a transformer or a ConvNeXt forgets its pre-training at a ResNet's rate
EPOCHS_TO_GO_ON = 1 / 3


def starting_from(params: Params, backbone: str | None, weights: Path | None) -> Params:
    """The network is built as training will build it, so that what does not fit is refused now."""
    if not (backbone or weights):
        return params
    network: dict[str, object] = {"backbone": backbone} if backbone else {}
    if weights:
        network["weights"] = os.path.abspath(weights)
    if weights and is_model(weights):
        encoder = read_model(weights).encoder
        own = {key: getattr(encoder.architecture, key) for key in BACKBONE_KEYS}
        sizes = dict.fromkeys(dict(params.size), encoder.architecture.size)
        params = _going_on(params.overlay({"network": own | network, "size": sizes}))
        earlier_model(params.network)
    elif weights:
        params = params.overlay({"network": network | {"ibn": is_ibn(read_tensors(weights))}})
        encoder = imagenet_encoder(params.network, params.size.person)
    else:
        params = params.overlay({"network": network})
        encoder = Encoder(architecture_of(params.network, params.size.person))
    if batchnorms(encoder.backbone):
        return params
    trained = _trained(params) | {"pretrain": params.pretrain}
    return params.overlay({name: {"lr": round(own.lr * RATE_WITHOUT_BATCHNORM, 9)} for name, own in trained.items()})


def _going_on(params: Params) -> Params:
    shorter = {name: {"epochs": math.ceil(own.epochs * EPOCHS_TO_GO_ON)} for name, own in _trained(params).items()}
    return params.overlay(shorter)


def _trained(params: Params) -> dict[str, Training]:
    return {name: own for name in built_in_names() if isinstance(own := settings_of(params, name), Training)}
