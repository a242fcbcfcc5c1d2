"""Draw each step's batch on the host, and turn it into what a method sees."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from clepr.data.augment import augment, draw
from clepr.data.images import to_device
from clepr.data.sampler import Sampler
from clepr.methods.base import Batch, Labelled
from clepr.models.encoder import Encoder, Features
from clepr.settings.methods import Training
from clepr.training import processes


class Drawn(NamedTuple):
    rows_and_labels: Tensor  # (2, batch)
    pixels: Tensor  # of this process's share
    draws: Tensor  # (views, share, values)


class Feed:
    """Every process draws the same whole batch, and encodes its own share of it."""

    def __init__(self, data: Labelled, settings: Training, views: int, rng: np.random.Generator) -> None:
        self.data, self.settings, self.views, self.rng = data, settings, views, rng
        shape = settings.batch_size, settings.images_per_label, settings.bn_group
        cameras, seed = data.images.sightings.cameras, int(rng.integers(2**63))
        self.sampler = Sampler(data.labels, cameras, *shape, seed, data.passes)
        self.size = self.sampler.batch_size
        # A shrunk batch may not divide into whole groups for all; then each process encodes all of it.
        self.is_shared = processes.count() > 1 and not self.size % (
            (settings.bn_group or self.size) * processes.count()
        )
        share = self.size // processes.count()
        self.own = slice(processes.rank() * share, (processes.rank() + 1) * share) if self.is_shared else slice(None)

    def draw(self) -> Drawn:
        images = self.data.images
        rows = self.sampler.draw()
        rows_and_labels = to_device(np.stack([rows, self.data.labels[rows]]), images.device)
        draws = draw(self.rng, self.views * len(rows), images.pixels.shape[1:3], self.settings)
        own_draws = np.ascontiguousarray(draws.reshape(self.views, len(rows), -1)[:, self.own])
        return Drawn(rows_and_labels, images.take(rows[self.own]), to_device(own_draws, images.device))

    def batch(self, drawn: Drawn, dtype: torch.dtype) -> Batch:
        views = [augment(drawn.pixels, draws, self.settings) for draws in drawn.draws]

        def encode(encoder: Encoder, view: int) -> Features:
            features = encoder(views[view], dtype)
            return Features(*map(processes.gather, features)) if self.is_shared else features

        rows, labels = drawn.rows_and_labels
        return Batch(rows, labels, encode)
