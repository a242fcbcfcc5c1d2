"""The network that a run starts from: ImageNet's, a checkpoint's, or an earlier model of ours."""

import dataclasses
from pathlib import Path

from clepr.common.errors import InputError, within
from clepr.models.encoder import Architecture, Encoder, architecture_of, imagenet_encoder
from clepr.models.model_file import StoredModel, is_model, read_model
from clepr.settings.schema import Network, Size

BACKBONE_KEYS = ("backbone", "last_stride", "ibn")


def earlier_model(network: Network, size: Size | None = None) -> StoredModel | None:
    """The model that `network.weights` names, if that is one of ours. It must take images of any `size` given."""
    if not network.weights or not is_model(Path(network.weights)):
        return None
    with within("`network.weights`"):
        model = read_model(Path(network.weights))
    own = model.encoder.architecture
    asked = architecture_of(network, size or own.size)
    for key in (*BACKBONE_KEYS, "size"):
        if getattr(own, key) != getattr(asked, key):
            raise InputError(
                f"`network.weights`: {network.weights} has the `{key}` {getattr(own, key)}, and this run has "
                f"{getattr(asked, key)}. To go on from a model, keep its own."
            )
    return model


def starting_encoder(network: Network, size: Size) -> Encoder:
    earlier = earlier_model(network, size)
    return earlier.encoder if earlier else imagenet_encoder(network, size)


def with_plain_head(encoder: Encoder) -> Encoder:
    """Without what a finished model has besides its backbone and neck, so that any method can train it."""
    own = encoder.architecture
    plain = Architecture(
        own.backbone, own.size, own.last_stride, own.ibn, last_stage=own.last_stage, enlargement=own.enlargement
    )
    if own != dataclasses.replace(plain, pooling=own.pooling):
        encoder.set_head(plain)
    return encoder
