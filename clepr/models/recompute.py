"""Activation checkpointing: keep only each block's input, and run the block again in the backward pass."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from torch import nn
from torch.utils.checkpoint import checkpoint

from clepr.models.batchnorm import batchnorms
from clepr.models.encoder import Encoder


@contextmanager
def recomputing(module: nn.Module) -> Iterator[None]:
    """Within it, the encoders in `module` give the same values and gradients with a fraction of the memory."""
    blocks = {block for each in module.modules() if isinstance(each, Encoder) for block in _blocks(each.backbone)}
    for block in blocks:
        block.forward = partial(
            checkpoint,
            block.forward,
            use_reentrant=False,
            preserve_rng_state=False,  # a CUDA graph cannot, and timm's backbones draw nothing unless asked to
            context_fn=lambda block=block: (nullcontext(), _statistics_untouched(block)),
        )
    try:
        yield
    finally:
        for block in blocks:
            del block.forward


def _blocks(backbone: nn.Module) -> list[nn.Module]:
    """The members of its stages, other than single layers."""
    stages = [child for child in backbone.children() if isinstance(child, nn.Sequential | nn.ModuleList)]
    return [block for stage in stages for block in stage.children() if list(block.children())]


@contextmanager
def _statistics_untouched(block: nn.Module) -> Iterator[None]:
    """The second pass updates copies of BatchNorm's running statistics, which are thrown away."""
    real = [(norm, dict(norm.named_buffers(recurse=False))) for norm in batchnorms(block)]
    for norm, buffers in real:
        norm._buffers.update({name: buffer.clone() for name, buffer in buffers.items()})
    try:
        yield
    finally:
        for norm, buffers in real:
            norm._buffers.update(buffers)
