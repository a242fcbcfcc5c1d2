"""State that lets a stopped run go on. It lies outside DVC's outputs, which DVC deletes before each run."""

import io
import itertools
import os
import pickle
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from clepr.common.files import write_bytes
from clepr.common.progress import log
from clepr.training import processes

SAVING_SHARE = 0.05  # of the time since the last save, that the next one may take


class Checkpoint:
    """One training's state. Only the first process has a path."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.saved_at = time.monotonic()
        self.saving_seconds = 0.0

    def named(self, name: str) -> "Checkpoint":
        """For another training of the same stage."""
        return Checkpoint(self.path and self.path.with_name(f"{name}.pt"))

    def load(self) -> dict[str, Any] | None:
        state = None
        if self.path and self.path.exists():
            try:
                state = torch.load(self.path, "cpu", weights_only=True)
            except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
                log.warning(f"{self.path} is damaged, so training starts afresh.")
        return processes.from_first(state)

    def is_due(self) -> bool:
        return self.saving_seconds <= SAVING_SHARE * (time.monotonic() - self.saved_at)

    def save(self, state: dict[str, Any]) -> None:
        if self.path:
            start = time.monotonic()
            buffer = io.BytesIO()  # torch would hide a full disk behind an error of its own
            torch.save(state, buffer)
            write_bytes(self.path, buffer.getbuffer())
            self.saved_at = time.monotonic()
            self.saving_seconds = self.saved_at - start


@contextmanager
def resumable(key: str) -> Iterator[Checkpoint]:
    """Put a stage's whole work in this block: its state is deleted when the block ends well.

    An equal run at the same time gets a folder of its own.
    """
    if processes.rank():
        yield Checkpoint()
        return
    # DVC_ROOT is the project even when an experiment runs in a temporary copy of it.
    home = Path(os.environ.get("DVC_ROOT", ".")) / "data" / "resume"
    home.mkdir(parents=True, exist_ok=True)
    for twin in itertools.count():
        folder = home / f"{key}-{twin}"
        try:
            lock = FileLock(f"{folder}.lock").acquire(timeout=0)
        except Timeout:
            continue
        with lock:
            for partial in folder.glob(".partial-*"):
                partial.unlink()
            yield Checkpoint(folder / "state.pt")
            shutil.rmtree(folder, ignore_errors=True)
        return
