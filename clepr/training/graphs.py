"""Replay a step as one CUDA graph, in place of its thousands of launches."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from clepr.training.feed import Drawn

Step = Callable[[list[Drawn]], Tensor]


@cache
def _side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


class Replayed:
    """Runs the first step as it is, and records the second. Shapes change with the labels, so it lasts one epoch."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.is_warm = False
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, drawn: list[Drawn]) -> Tensor:
        stream = _side_stream()
        if not self.is_warm:
            self.is_warm = True
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                terms = self.step(drawn)
            torch.cuda.current_stream().wait_stream(stream)
            return terms.clone()
        if self.graph is None:
            self.inputs, self.graph = drawn, torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=stream):
                self.terms = self.step(self.inputs)
        for recorded, fresh in zip(self.inputs, drawn, strict=True):
            for old, new in zip(recorded, fresh, strict=True):
                old.copy_(new)
        self.graph.replay()
        return self.terms.clone()
