"""The GPU path on the pretend GPU, where it must give the CPU's bytes; and faults that it must catch."""

import itertools
from contextlib import nullcontext

import pytest
import torch
from safetensors.torch import load

from clepr.methods.builtin.cluster_contrast import ClusterContrast
from clepr.training import graphs
from tests.gpu.conftest import on_gpu, pretend_gpu_only
from tests.gpu.pretend import DeviceError
from tests.helpers import ADAPTING, model_bytes

pytestmark = pretend_gpu_only


@pytest.fixture(autouse=True)
def batches_as_on_the_cpu(monkeypatch):
    """A GPU fills up its last batch, and the CPU's kernels round differently for each size."""
    monkeypatch.setattr("clepr.models.inference.PIXELS_PER_BATCH", dict.fromkeys(("cpu", "cuda"), 32 * 16 * 2))


def short(params, method, **own):
    return params(method=method, source="a" if method == "spcl" else "none", **{method: {"steps": 3} | own})


@pytest.mark.slow
@pytest.mark.parametrize("method", ADAPTING)
def test_replayed_steps_end_with_the_bytes_of_plain_ones(method, params, tmp_path):
    run = short(params, method)
    plain = model_bytes(run, tmp_path / "cpu")
    with on_gpu() as card:
        replayed = model_bytes(run, tmp_path / "gpu")
    assert card.replays >= 4
    torch.testing.assert_close(load(replayed), load(plain), atol=0, rtol=0)


def with_a_fault(monkeypatch, hook, fault):
    usual = getattr(ClusterContrast, hook)
    monkeypatch.setattr(ClusterContrast, hook, lambda self, *args: fault(self, usual(self, *args)))


def scaled_by(factor):
    return lambda self, terms: {"loss": terms["loss"] * factor(self, terms["loss"])}


def leave_on_the_host(self, sets):
    self.centres = self.centres.cpu()
    return sets


@pytest.mark.parametrize(
    ("hook", "fault", "message"),
    [
        ("begin_epoch", leave_on_the_host, "mixes tensors"),
        ("begin_epoch", lambda self, sets: self.labels.numpy(), "NumPy array"),
        ("forward", scaled_by(lambda self, loss: min(loss.item(), 1)), "read back"),
        ("forward", scaled_by(lambda self, loss: len(self.labels[self.labels >= 0])), "read back"),
        ("forward", scaled_by(lambda self, loss: torch.tensor([1.0], device=self.device)[0]), "from the host"),
    ],
    ids=["a host tensor", "a device tensor in NumPy", "item", "a mask", "a copy from the host"],
)
def test_what_cuda_would_refuse_is_refused(hook, fault, message, params, tmp_path, monkeypatch):
    with_a_fault(monkeypatch, hook, fault)
    with on_gpu(), pytest.raises(DeviceError, match=message):
        model_bytes(short(params, "cluster_contrast", epochs=1), tmp_path)


def test_a_running_collector_is_refused(params, tmp_path, monkeypatch):
    monkeypatch.setattr(graphs, "_collector_paused", nullcontext)
    with on_gpu(), pytest.raises(DeviceError, match="collector"):
        model_bytes(short(params, "cluster_contrast", epochs=1), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["a memory that is replaced", "a Python number that changes"])
def test_what_a_graph_would_miss_changes_the_bytes(fault, params, tmp_path, monkeypatch):
    def trained():
        steps = itertools.count(1)
        with monkeypatch.context() as patch:
            if "memory" in fault:
                with_a_fault(patch, "after_step", lambda self, _: setattr(self, "centres", self.centres.roll(1, 0)))
            else:
                with_a_fault(patch, "forward", scaled_by(lambda *_: next(steps)))
            return load(model_bytes(short(params, "cluster_contrast", epochs=1), tmp_path))["neck.weight"]

    plain = trained()
    with on_gpu():
        replayed = trained()
    assert not torch.equal(plain, replayed)
