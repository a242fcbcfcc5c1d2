"""A model of yours at work in a tracker: `get_features` against plain PyTorch, and int8 against float32.

python -m benchmarks.runtimes boxes MODEL
python -m benchmarks.runtimes int8 MODEL MARKET
"""

import dataclasses
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image

from clepr.common.command import start_logging
from clepr.data.decode import decode_batches
from clepr.data.find import find_set
from clepr.data.manifest import build_manifest
from clepr.evaluation.ranking import score_rows
from clepr.export.graph import INPUT, Session
from clepr.export.inputs import input_for
from clepr.export.runtimes import Runtime
from clepr.export.write import export_onnx
from clepr.models.encoder import Encoder
from clepr.models.model_file import read_model
from clepr.settings.schema import DataSet
from clepr.use.model import Model

COUNTS = (1, 10, 30)
app = typer.Typer(add_completion=False)


def print_times(count: int, ways: dict[str, Callable[[], object]], repeats: int) -> None:
    """Medians of CPU time. The ways take turns, so that other load on the machine falls on all."""
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(repeats):
        for name, work in ways.items():
            start = time.process_time()
            work()
            times[name].append(time.process_time() - start)
    print(f"{count} at a time:", "; ".join(f"{name} {1000 * statistics.median(times[name]):.2f} ms" for name in ways))


@torch.no_grad()
def plain(encoder: Encoder, boxes: np.ndarray, frame: np.ndarray, batch: int) -> np.ndarray:
    crops = [Image.fromarray(frame[top:bottom, left:right, ::-1].copy()) for left, top, right, bottom in boxes]
    pixels = torch.from_numpy(np.stack([np.asarray(crop.resize(encoder.architecture.size[::-1])) for crop in crops]))
    return torch.cat([encoder(part).embedding for part in pixels.split(batch)]).numpy()


@app.command()
def boxes(model: Path, repeats: int = 21) -> None:
    """People 100 to 400 pixels tall in a 1080p frame."""
    stored, rng = read_model(model), np.random.default_rng(0)
    usual, exact = Model(stored), Model(dataclasses.replace(stored, needs_float32=True))
    encoder, frame = stored.encoder.eval(), rng.integers(0, 256, (1080, 1920, 3), np.uint8)
    for count in COUNTS:
        corners, sides = rng.uniform(0, (1760, 680), (count, 2)), rng.uniform(100, 400, (count, 1)) * (0.4, 1)
        rows = np.hstack([corners, corners + sides]).astype(int)
        ways: dict[str, Callable[[], object]] = {
            "plain loop": partial(plain, encoder, rows, frame, 1),
            "plain batch": partial(plain, encoder, rows, frame, count),
            "get_features": partial(usual.get_features, rows, frame),
            "get_features in float32": partial(exact.get_features, rows, frame),
        }
        print_times(count, ways, repeats)


@app.command()
def int8(model: Path, market: Path, runtime: Runtime = Runtime.onnxruntime, repeats: int = 21) -> None:
    """Calibrate on the training images, and score both files on the test split."""
    start_logging()
    stored, found = read_model(model), find_set(DataSet(path=str(market)))
    manifest, size = build_manifest(found), stored.encoder.architecture.size
    files, is_train = np.array([str(found.root / path) for path in manifest.path]), manifest.split == "train"
    first, sessions = input_for(runtime, size), {}
    with tempfile.TemporaryDirectory() as folder:
        for name, calibration in (("float32", None), ("int8", files[is_train].tolist())):
            export_onnx(stored, path := Path(folder, "model.onnx"), runtime, calibration)
            sessions[name] = Session(path.read_bytes(), first)
            print(f"{name}: {path.stat().st_size / 1e6:.1f} MB")
    pixels = np.concatenate(list(decode_batches(files[~is_train].tolist(), size, 256)))
    for count in COUNTS:
        feed = {INPUT: first.feed(pixels[:count])}
        print_times(count, {name: partial(each.session.run, None, feed) for name, each in sessions.items()}, repeats)
    for name, session in sessions.items():
        start, embeddings = time.process_time(), session(pixels)
        rate = len(pixels) / (time.process_time() - start)
        print(f"{name}: {rate:.0f} images a second;", score_rows(manifest[~is_train], embeddings).in_percent())


if __name__ == "__main__":
    app()
