"""Replay a step as one CUDA graph, in place of its thousands of launches."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from clepr.training import processes
from clepr.training.feed import Drawn

Step = Callable[[list[Drawn]], Tensor]
SHARED_WARM_STEPS = 11  # DistributedDataParallel arranges its buckets and times itself in its first ten


@cache
def _side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@contextmanager
def on_side_stream() -> Iterator[None]:
    """A graph is recorded on a stream of its own, and what the step sets up must be set up on that one."""
    _side_stream().wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(_side_stream()):
        yield
    torch.cuda.current_stream().wait_stream(_side_stream())


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Python's collector could free device memory, or an older graph, in the middle of a recording."""
    was_enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Replayed:
    """Runs the first steps as they are, and records the next. Shapes change with the labels, so it lasts one epoch."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.warm_steps_left = 1 if processes.count() == 1 else SHARED_WARM_STEPS
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, drawn: list[Drawn]) -> Tensor:
        if self.warm_steps_left:
            self.warm_steps_left -= 1
            with on_side_stream():
                terms = self.step(drawn)
            return terms.clone()
        if self.graph is None:
            self.inputs, self.graph = drawn, torch.cuda.CUDAGraph()
            # NCCL's watchdog thread asks the device for news meanwhile, which does no harm.
            recording = torch.cuda.graph(self.graph, stream=_side_stream(), capture_error_mode="thread_local")
            with _collector_paused(), recording:
                self.terms = self.step(self.inputs)
        for recorded, fresh in zip(self.inputs, drawn, strict=True):
            for old, new in zip(recorded, fresh, strict=True):
                old.copy_(new)
        self.graph.replay()
        return self.terms.clone()
