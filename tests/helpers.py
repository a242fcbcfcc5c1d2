import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.nn import functional as F
from typer.testing import CliRunner

from clepr.cli import app
from clepr.data import preparing
from clepr.data.find import find_set
from clepr.data.listing import split_counts
from clepr.data.prepared import Prepared, open_prepared
from clepr.labels.partitions import with_singletons
from clepr.project.params_text import params_text
from clepr.settings.params import read_params
from clepr.settings.presets import preset_params
from clepr.settings.schema import DataSet, Sizes
from clepr.training.adaptation import adapt, adaptation_key
from clepr.training.engine import Engine
from clepr.training.pretraining import pretrain, pretraining_key
from clepr.training.resume import resumable

TEACHING = ("clepr", "p2lr", "mmt")
ADAPTING = (*TEACHING, "spcl", "cluster_contrast", "camera_contrast")
ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
SIZE = (32, 16)
SHORT = {"epochs": 2, "steps": 2, "batch_size": 16, "bn_group": 8, "warmup_epochs": 0, "decay_epochs": []}


def reference(name):
    return {key: torch.from_numpy(value) for key, value in np.load(REFERENCE / f"{name}.npz").items()}


def write_weights(path, backbone="test_resnet"):
    """Random weights from NumPy's generator, whose stream does not change with torch or timm."""
    rng = np.random.default_rng(0)
    state = timm.create_model(backbone, num_classes=0).state_dict()
    for name, tensor in sorted(state.items()):
        if tensor.ndim > 1:
            tensor.copy_(torch.from_numpy(rng.normal(0, (2 / tensor[0].numel()) ** 0.5, tensor.shape)))
        elif name.endswith("weight"):
            tensor.fill_(1)
    save_file(state, path)
    return path


def shrunk(params, weights):
    for values in (
        {"network": {"backbone": "test_resnet", "weights": str(weights)}, "precision": "float32"},
        {"size": {"person": SIZE, "vehicle": [24, 24]}},
        {"demo": {"identities": 10, "test_identities": 5, "cameras": 2, "shots": 3}},
        dict.fromkeys(("pretrain", *ADAPTING), SHORT),
        {name: {"clusters": 8} for name in TEACHING},
        {name: {"k1": 6, "k2": 2, "min_points": 3} for name in ("spcl", "cluster_contrast")},
    ):
        params = params.overlay(values)
    return params


def tiny_params(weights, **overrides):
    task = {"sets": {"a": {"path": "a"}, "b": {"path": "b"}}, "source": "a", "target": "b"}
    return shrunk(preset_params("demo"), weights).overlay(task).overlay(overrides)


def blobs(rng, count, size=SIZE):
    coarse = rng.integers(0, 256, (count, 4, 2, 3))
    return coarse.repeat(size[0] // 4, 1).repeat(size[1] // 2, 2)


def synthetic(identities=10, shots=6, cameras=2, tested=4, seed=0, noise=20, size=SIZE):
    """A prepared set in memory, where each identity is a pattern of colours."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"{who}_{shot}.png", who, shot % cameras if cameras else "", split)
        for split, people, own_shots in (
            ("train", range(identities), range(shots)),
            ("query", range(identities, identities + tested), range(1)),
            ("gallery", range(identities, identities + tested), range(1, 4)),
        )
        for shot in own_shots
        for who in people
    ]
    manifest = pd.DataFrame(rows, columns=["path", "identity", "camera", "split"])
    pixels = blobs(rng, identities + tested, size)[manifest.identity.to_numpy(int)]
    pixels = (pixels + rng.normal(0, noise, pixels.shape)).clip(0, 255).astype(np.uint8)
    manifest = manifest.astype(str).assign(track="", time="", hash=manifest.path, picture=manifest.path)
    layout = "folder" if rows else "none"
    about = {"layout": layout, "kind": "person", "benchmark": None, "published": None, "differences": []}
    return Prepared(manifest, pixels, about | {"splits": split_counts(manifest)})


def clumps(seed, count, clusters, dimensions=16, spread=0.4):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % clusters
    points = rng.normal(size=(clusters, dimensions))[labels] + spread * rng.normal(size=(count, dimensions))
    return F.normalize(torch.tensor(points, dtype=torch.float32)), labels


def same_partition(first, second):
    first, second = with_singletons(np.asarray(first)), with_singletons(np.asarray(second))
    return ((first[:, None] == first) == (second[:, None] == second)).all()


def pretrained(run, source, folder):
    with resumable(pretraining_key(run, source)) as checkpoint:
        pretrain(run, Engine(run), source, folder, checkpoint)


def adapted(run, folder, target=None):
    """Pre-train if that is not done yet, and adapt. Returns the run's folder."""
    source = synthetic(0, tested=0, size=run.size.person) if run.source == "none" else synthetic(seed=1)
    if not (folder / "pretrained" / "done").exists():
        pretrained(run, source, folder / "pretrained")
        (folder / "pretrained" / "done").touch()
    sets = source, target or synthetic()
    with resumable(adaptation_key(run, sets, folder / "pretrained")) as checkpoint:
        adapt(run, Engine(run), sets, folder / "pretrained", folder / "run", checkpoint)
    return folder / "run"


def curves_of(run_folder):
    return pd.read_csv(run_folder / "training" / "curves.csv")


def listed(path, folders=None, **how):
    return find_set(DataSet(path=str(path), folders=folders, **how))


def prepared(path, folder="out", sizes=None, **how):
    preparing.prepare(listed(path, **how), "auto", sizes or Sizes(), Path(folder))
    return open_prepared(Path(folder))


def model_bytes(run, folder, target=None):
    return (adapted(run, folder, target) / "model.safetensors").read_bytes()


def write_image(path, seed=0, size=(32, 16)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(blobs(np.random.default_rng(seed), 1, size)[0].astype(np.uint8)).save(path)
    return path


def clepr(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 1, result.output
    assert result.stderr.count("error: ") == 1
    return result.stderr


def environment(**extra):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # Hundreds of processes start, and without bytecode each would compile the library anew.
    return os.environ | {"PATH": path, "CUDA_VISIBLE_DEVICES": "", "PYTHONDONTWRITEBYTECODE": ""} | extra


def shell(command, folder, check=True, **extra):
    result = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=environment(**extra),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert (result.returncode == 0) == check, result.stdout
    return result.stdout


def copy_checkout(folder):
    """The checkout's own files as they are now, in a new git repository."""
    for name in ("dvc.yaml", "params.yaml", "pyproject.toml", "README.md", ".gitignore", ".dvcignore"):
        shutil.copy(ROOT / name, folder)
    for name in ("clepr", "stages"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / ".dvc", folder / ".dvc", ignore=shutil.ignore_patterns("cache", "tmp"))
    shell("git init -q && git config user.name test && git config user.email test@localhost", folder)
    commit(folder)
    return folder


def commit(folder):
    shell("git add -A && git commit -q --allow-empty -m test", folder)


def edit_params(folder, change):
    path = folder / "params.yaml"
    path.write_text(params_text(change(read_params(path))), "utf-8")


def stages_run(output):
    """Other than `survey`, which always runs."""
    return set(re.findall(r"Running stage '(.*)'", output)) - {"survey"}


def stale(folder, **extra):
    """The stages whose own inputs have changed."""
    from dvc.repo import Repo

    shell("python -m clepr.stages.survey", folder, **extra)
    with Repo(str(folder)) as repo:
        return {name.rpartition(":")[2] for name in repo.status()} - {"survey"}
