"""State that lets a stopped run go on. It lies outside DVC's outputs, which DVC deletes before each run."""

import hashlib
import io
import itertools
import json
import os
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from clepr.common.files import write_bytes
from clepr.common.progress import log
from clepr.training import processes

TRAINING_FOLDERS = ("common", "data", "evaluation", "labels", "methods", "models", "settings", "training")


def run_key(*inputs: object) -> str:
    """Changes with the inputs and with the code that trains."""
    digest = hashlib.sha256(json.dumps([torch.__version__, *inputs], sort_keys=True).encode())
    package = Path(__file__).parents[1]
    for folder in TRAINING_FOLDERS:
        for path in sorted((package / folder).glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class Checkpoint:
    """Only the first process has a path."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path

    def named(self, name: str) -> "Checkpoint":
        return Checkpoint(self.path and self.path.with_name(f"{name}.pt"))

    def load(self) -> dict[str, Any] | None:
        state = None
        if self.path and self.path.exists():
            try:
                state = torch.load(self.path, "cpu", weights_only=True)
            except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
                log.warning(f"{self.path} is damaged, so training starts afresh.")
        return processes.from_first(state)

    def save(self, state: dict[str, Any]) -> None:
        if self.path:
            buffer = io.BytesIO()  # torch would hide a full disk behind an error of its own
            torch.save(state, buffer)
            write_bytes(self.path, buffer.getbuffer())


def _home() -> Path:
    # DVC_ROOT is the project even when an experiment runs in a temporary copy of it.
    return Path(os.environ.get("DVC_ROOT", ".")) / "data" / "resume"


@contextmanager
def resumable(key: str, keeper: str = "") -> Iterator[Checkpoint]:
    """The state is deleted when the block ends well, or with a `keeper` only when that is released.

    An equal run at the same time gets a folder of its own.
    """
    if processes.rank():
        yield Checkpoint()
        return
    _home().mkdir(parents=True, exist_ok=True)
    for twin in itertools.count():
        folder = _home() / f"{keeper}{key}-{twin}"
        try:
            lock = FileLock(f"{folder}.lock").acquire(timeout=0)
        except Timeout:
            continue
        with lock:
            for partial in folder.glob(".partial-*"):
                partial.unlink()
            yield Checkpoint(folder / "state.pt")
            if not keeper:
                shutil.rmtree(folder, ignore_errors=True)
        return


def release(keeper: str) -> None:
    for folder in _home().glob(f"{keeper}*/"):
        with suppress(Timeout), FileLock(f"{folder}.lock", timeout=0):
            shutil.rmtree(folder, ignore_errors=True)
