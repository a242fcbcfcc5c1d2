"""Estimate how long work takes, from a few steps on the machine at hand."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch

from clepr.common.hardware import wait_for
from clepr.models.encoder import Architecture, Encoder
from clepr.models.inference import Embedder, place
from clepr.training.memory import Workload

PIXELS_TIMED = {"cpu": 2**17, "cuda": 2**20}  # enough to keep the device busy, and over in a second or two


@dataclass(frozen=True)
class Rates:
    """Images a second."""

    training: float
    embedding: float

    def seconds(self, work: Workload) -> float:
        settings, needs = work.settings, work.needs
        drawn = settings.epochs * settings.steps * settings.batch_size
        scored = work.scored_images * -(-settings.epochs // settings.score_every)
        embedded = needs.teachers * drawn + needs.embeddings * settings.epochs * work.images + scored
        return needs.trained_batches * drawn / self.training + embedded / self.embedding


@cache
def measure_rates(architecture: Architecture, device: torch.device, dtype: torch.dtype) -> Rates:
    pixels = torch.zeros(max(PIXELS_TIMED[device.type] // architecture.area, 2), *architecture.size, 3, device=device)
    with torch.random.fork_rng(devices=[]):
        encoder = Encoder(architecture)
    place(encoder, device)
    embedder = Embedder(encoder, device, dtype)

    def rate(work: Callable[[], object]) -> float:
        for _ in range(2):  # the first time, kernels are chosen and memory is mapped
            start = time.perf_counter()
            work()
            wait_for(device)
        return len(pixels) / (time.perf_counter() - start)

    return Rates(rate(lambda: encoder(pixels, dtype).neck.sum().backward()), rate(lambda: embedder(pixels)))


def in_words(seconds: float) -> str:
    """No finer than an estimate deserves."""
    if seconds < 90:
        return "a minute or less" if seconds < 60 else "about a minute"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"about {seconds / 3600:,.1f} hours"
