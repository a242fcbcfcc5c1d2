import errno
import multiprocessing
import random
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from clepr.common.errors import InputError
from clepr.training import resume
from clepr.training.loop import Trainer
from clepr.training.resume import resumable
from tests.helpers import ADAPTING, adapted, model_bytes, synthetic

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA cannot be forked; tests/gpu covers resuming")


def outputs(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*") if not path.name.startswith(".")
    }


def saved_states():
    try:
        return {(path, path.stat().st_mtime_ns) for path in Path("data/resume").glob("*/[!.]*.pt")}
    except FileNotFoundError:
        return set()


@pytest.fixture
def epochs(monkeypatch):
    """The epochs that were trained. `epochs.stop_at` makes that one raise what Ctrl-C does."""

    class Epochs(list):
        stop_at = None

    trained, train_epoch = Epochs(), Trainer.train_epoch

    def counted(self, epoch, labelling):
        if epoch == trained.stop_at:
            trained.stop_at = None
            trained.clear()
            raise KeyboardInterrupt
        trained.append(epoch)
        return train_epoch(self, epoch, labelling)

    monkeypatch.setattr(Trainer, "train_epoch", counted)
    return trained


@pytest.mark.slow
@pytest.mark.parametrize("method", ["pretrain", *ADAPTING])
def test_a_killed_run_ends_with_the_bytes_of_an_unbroken_one(method, params, tmp_path, epochs):
    run = params(method="source_only" if method == "pretrain" else method, precision="auto", **{method: {"epochs": 16}})
    adapted(run, tmp_path / "unbroken")
    if method != "pretrain":
        shutil.copytree(tmp_path / "unbroken" / "pretrained", tmp_path / "killed" / "pretrained")
    rng = random.Random(method)
    for _ in range(2):
        before = saved_states()
        process = multiprocessing.get_context("fork").Process(target=adapted, args=(run, tmp_path / "killed"))
        process.start()
        while saved_states() <= before and process.is_alive():
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.08))
        process.kill()
        process.join()
        assert process.exitcode == -9
    epochs.clear()
    adapted(run, tmp_path / "killed")
    assert not epochs or epochs[0] >= 2
    assert outputs(tmp_path / "killed") == outputs(tmp_path / "unbroken")
    assert not saved_states()


@pytest.mark.parametrize("change", ["nothing", "processes", "settings", "data", "code"])
def test_only_an_equal_run_resumes(change, params, tmp_path, epochs, monkeypatch):
    base = {"method": "spcl", "source": "none"}
    epochs.stop_at = 1
    with pytest.raises(KeyboardInterrupt):
        adapted(params(**base), tmp_path)
    if change == "code":
        monkeypatch.setattr("clepr.training.runs.code_digest", lambda *files: "other code")
    overrides = {"settings": {"spcl": {"temperature": 0.06}}, "processes": {"processes": 2}}.get(change, {})
    adapted(params(**base, **overrides), tmp_path, synthetic(shots=7 if change == "data" else 6))
    assert epochs == ([1] if change in ("nothing", "processes") else [0, 1])


@pytest.mark.parametrize("failing_write", [2, 5])
def test_a_full_disk_loses_no_finished_epoch(failing_write, params, tmp_path, epochs, monkeypatch):
    run = params(method="spcl", source="none")
    expected = model_bytes(run, tmp_path)
    writes, write_bytes = iter(range(1, 100)), Path.write_bytes

    def filling(path, content):
        if next(writes) == failing_write:
            write_bytes(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(InputError, match=r"Cannot write .*No space left"):
        adapted(run, tmp_path)
    assert not list(tmp_path.rglob(".partial*"))
    epochs.clear()
    assert model_bytes(run, tmp_path) == expected
    assert epochs == ([1] if failing_write == 2 else [])


@pytest.mark.slow
def test_saving_takes_at_most_a_twentieth_of_the_time_and_changes_no_byte(params, tmp_path, epochs, monkeypatch):
    """By a clock on which an epoch takes 3 seconds and a save 1."""
    run = params(method="spcl", source="none", spcl={"epochs": 12, "steps": 1})
    expected, saved, write_bytes = model_bytes(run, tmp_path), [], resume.write_bytes
    monkeypatch.setattr(resume, "SAVING_SHARE", 0.05)
    monkeypatch.setattr(resume, "time", SimpleNamespace(monotonic=lambda: 3 * len(epochs) + len(saved)))
    monkeypatch.setattr(resume, "write_bytes", lambda *what: saved.append(epochs[-1] + 1) or write_bytes(*what))
    epochs.stop_at = 10
    with pytest.raises(KeyboardInterrupt):
        adapted(run, tmp_path)
    assert saved == [1, 8]
    assert model_bytes(run, tmp_path) == expected
    assert (epochs, saved[-1]) == ([8, 9, 10, 11], 12)


def test_equal_runs_at_once_share_no_state(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path / "project"))
    with resumable("key") as first:
        first.save({"epoch": 1})
        with resumable("key") as second:
            assert second.load() is None
        assert first.load() == {"epoch": 1}
        assert first.path.is_relative_to(tmp_path / "project" / "data")
