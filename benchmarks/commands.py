"""Each stage and each `clepr` command as users start it, on generated data and random weights."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import timm
from safetensors.torch import save_file

import clepr
from benchmarks.measure import Measured, timed
from clepr.common.command import keep_freed_memory
from clepr.data.decode import decode_batches
from clepr.data.images import to_device
from clepr.project.params_text import params_text
from clepr.project.plan import Options, plan_project
from clepr.settings.presets import preset_params

MODEL, IMAGES = "data/runs/main/model.safetensors", "data/demo/dusk"
STAGES = [
    "survey",
    "check",
    "generate",
    "prepare day",
    "prepare dusk",
    "pretrain",
    "finetune",
    "extract",
    "extract --before",
]
STAGES += ["evaluate", "group", "tables", "tsne", "figures", "report"]
COMMANDS = [
    "--help",
    f"inspect {IMAGES}",
    f"embed {MODEL} {IMAGES} --out gallery.npz",
    f"search {MODEL} {IMAGES}/query gallery.npz --out matches.csv",
    f"group {MODEL} gallery.npz --out groups.csv",
    f"evaluate {MODEL} {IMAGES}",
    f"export {MODEL} --out model.onnx",
    f"init project --preset cpu --target {IMAGES}",
]


# A child inherits its parent's peak memory, so a small process stands between.
GO_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call([sys.executable, "-m", *sys.argv[1:]], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6, code)
"""


def run(name: str, arguments: list[str], folder: Path) -> Measured:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [sys.executable, "-c", GO_BETWEEN, *arguments]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    seconds, peak, code = map(float, result.stdout.split())
    return Measured(name, seconds, f"FAILED: {result.stderr.strip().splitlines()[-1]}" if code else "", peak_gb=peak)


def commands(identities: int) -> Iterator[Measured]:
    """At the `cpu` preset's image size, with one epoch of 10 steps wherever there is training."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file(timm.create_model("resnet18").state_dict(), folder / "weights.safetensors")
        short = {"epochs": 1, "steps": 10}
        values = {
            "demo": {"identities": identities, "test_identities": identities},
            "size": {"person": preset_params("cpu").size.person},
            "network": {"weights": "weights.safetensors"},
            "study": {},
            "pretrain": short,
            "clepr": short | {"clusters": identities},
        }
        (folder / "params.yaml").write_text(params_text(plan_project(Options()).params.overlay(values)), "utf-8")
        size = f"{24 * identities:,} images"
        for stage in STAGES:
            yield run(f"stage {stage}, {size}", f"clepr.stages.{stage}".split(), folder)
        for command in COMMANDS:
            yield run(f"clepr {command.split()[0]}, {size}", ["clepr", *command.split()], folder)
        yield _against_the_bare_network(folder)


def _against_the_bare_network(folder: Path) -> Measured:
    keep_freed_memory()
    model, paths = clepr.load(folder / MODEL), sorted((folder / IMAGES).rglob("*.jpg"))[:4096]
    batches = [
        to_device(pixels, model._device) for pixels in decode_batches(paths, model.size, model._embedder.batch_size)
    ]
    times = [(timed(lambda: list(map(model._embedder, batches))), timed(lambda: model.embed(paths))) for _ in range(3)]
    bare, whole = np.median(times, axis=0)
    return Measured(f"embed from files, {len(paths):,} images", whole, f"{bare / whole:.0%} of the bare network's rate")
