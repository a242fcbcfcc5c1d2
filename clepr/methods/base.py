"""What a method is given, and the hooks that the loop calls."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from clepr.data.images import Images
from clepr.models.encoder import Encoder, Features


class Engine(Protocol):
    """The loop's side: it knows the precision and the other processes, so that a method need not."""

    def embed(self, encoder: Encoder, images: Images, rows: np.ndarray | None = None) -> Tensor: ...

    def adapt_statistics(self, encoder: Encoder, images: Images, rows: np.ndarray | None = None) -> None: ...

    def fit_texture(self, encoder: Encoder, images: Images) -> None: ...


@dataclass(frozen=True)
class Labelled:
    images: Images
    labels: np.ndarray  # -1: never drawn


@dataclass(frozen=True)
class Task:
    """The target's identities are no part of it."""

    target: Images
    source: Labelled | None
    engine: Engine
    seed: int
    imagenet: Callable[[], Encoder]
    pretrained: Callable[[int], Encoder]  # network 0 or 1; ImageNet's where there is no source


@dataclass(frozen=True)
class Labelling:
    labels: np.ndarray  # of each image; -1: in no cluster, or not kept
    centres: Tensor | None = None
    figures: dict[str, float] = field(default_factory=dict)  # for the curves


@dataclass(frozen=True)
class Batch:
    """The whole batch, however many processes share it."""

    rows: Tensor
    labels: Tensor
    cameras: Tensor
    encode: Callable[[Encoder, int], Features]  # of the augmented view with that number


class Method(nn.Module):
    """Its `state_dict` must hold all that a resumed run needs and `relabel` does not rebuild."""

    views = 1
    resets_optimizer = False
    labels: Tensor

    def __init__(self, settings: Any, task: Task) -> None:
        super().__init__()
        self.settings = settings
        self.task = task
        self.device = task.target.device
        self.register_buffer("labels", torch.full((len(task.target),), -1, device=self.device))

    def relabel(self, epoch: int) -> Labelling:
        raise NotImplementedError

    def begin_epoch(self, labelling: Labelling) -> list[Labelled]:
        """Take on the labels that all processes agreed on. A step has one batch from each set returned."""
        self.labels.copy_(torch.from_numpy(labelling.labels))
        return [Labelled(self.task.target, labelling.labels)]

    def forward(self, *batches: Batch) -> dict[str, Tensor]:
        """The named terms, and last the `loss` to minimise. It must not wait for the device."""
        raise NotImplementedError

    def after_step(self, step: int) -> None:
        """Update teachers or memory. `step` counts from 0 through the whole run."""

    def current(self) -> Encoder:
        """The encoder that the curves score."""
        raise NotImplementedError

    def finish(self) -> dict[str, Encoder]:
        """The encoders to ship, by domain."""
        return {"target": self.current()}
