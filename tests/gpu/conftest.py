"""These tests run on the machine's GPU, or where it has none on a pretend one."""

from contextlib import contextmanager, nullcontext

import pytest
import torch

from tests.gpu.pretend import pretend_gpu

HAS_GPU = torch.cuda.is_available()
real_gpu_only = pytest.mark.skipif(not HAS_GPU, reason="there is no CUDA GPU")
pretend_gpu_only = pytest.mark.skipif(HAS_GPU, reason="there is a real GPU")


@pytest.fixture(autouse=True)
def usual_algorithms():
    yield
    torch.use_deterministic_algorithms(False)


@contextmanager
def on_gpu(has_bfloat16=True):
    with pytest.MonkeyPatch.context() as patch:
        if not has_bfloat16:
            patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
        with nullcontext() if HAS_GPU else pretend_gpu(patch, has_bfloat16) as card:
            yield card


@contextmanager
def on_cpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("clepr.training.engine.best_device", lambda: torch.device("cpu"))
        yield
