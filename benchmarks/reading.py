"""Reading large sets, each at a tenth of its size too, to show that time and memory grow no faster than the count."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.commands import run
from benchmarks.measure import Measured
from clepr.project.params_text import params_text
from clepr.settings.presets import preset_params

FILES_IN_A_FOLDER = 100


def _filled(folder: Path, count: int, content: bytes) -> Iterator[int]:
    """Write camera/track/frame files, and pause at a tenth of them and at all."""
    for number in range(count):
        track = number // FILES_IN_A_FOLDER
        path = folder / f"cam{track % 6}" / str(track) / f"{number}.jpg"
        if not number % FILES_IN_A_FOLDER:
            path.parent.mkdir(parents=True)
        path.write_bytes(content and content + str(number).encode())  # no two are equal
        if number + 1 in (count // 10, count):
            yield number + 1


def inspecting(count: int) -> Iterator[Measured]:
    with tempfile.TemporaryDirectory() as name:
        for files in _filled(Path(name, "set"), count, b""):
            yield run(
                f"clepr inspect, {files:,} empty files", ["clepr", "inspect", "set", "--folders=camera"], Path(name)
            )


def preparing(count: int) -> Iterator[Measured]:
    crop = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 8, 3), np.uint8)).resize((64, 128)).save(
        crop, "JPEG"
    )
    params = preset_params("cpu").overlay({"target": "set", "sets": {"set": {"path": "set", "folders": "camera"}}})
    with tempfile.TemporaryDirectory() as name:
        Path(name, "params.yaml").write_text(params_text(params), "utf-8")
        for files in _filled(Path(name, "set"), count, crop.getvalue()):
            for stage in ("survey", "prepare set"):
                yield run(f"stage {stage.split()[0]}, {files:,} crops", f"clepr.stages.{stage}".split(), Path(name))
