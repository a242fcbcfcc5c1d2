"""Clocks, memory and the hardware's limit."""

import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from clepr.common.hardware import best_device, fast_dtype


@dataclass
class Measured:
    name: str
    seconds: float
    note: str = ""
    operations: float = 0  # floating-point, in those seconds
    peak_gb: float | None = None  # None: that of the measuring process


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    """The median, in seconds."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else torch.cpu.synchronize
    times = []
    for _ in range(repeats):
        wait()
        start = time.perf_counter()
        work()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_gb() -> float:
    """Of the GPU if it is used, else of the process."""
    if torch.cuda.is_available() and torch.cuda.max_memory_allocated():
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def multiply_rate(dtype: torch.dtype | None = None) -> float:
    """Operations a second of a large matrix product."""
    device = best_device()
    side = 8192 if device.type == "cuda" else 3072
    first, second = torch.randn(2, side, side, device=device).to(dtype or fast_dtype(device))
    return 2 * side**3 / timed(lambda: first @ second, 7)
