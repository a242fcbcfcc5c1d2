"""Pre-training and adaptation, from prepared sets to model files and curves."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import pandas as pd
import timm
import torch

import clepr
from clepr.common.files import write_json, write_text
from clepr.common.hardware import describe
from clepr.data.images import Images
from clepr.data.prepared import Prepared
from clepr.evaluation.threshold import find_threshold, threshold_rows
from clepr.methods import METHODS
from clepr.methods.base import Labelled, Task
from clepr.methods.supervised import Supervised
from clepr.models.encoder import Encoder, imagenet_encoder
from clepr.models.inference import place
from clepr.models.model_file import read_model, save_model
from clepr.settings.params import resolved
from clepr.settings.schema import NO_SOURCE, Params, Size
from clepr.training import processes
from clepr.training.engine import Engine
from clepr.training.loop import Row, Trainer
from clepr.training.monitor import CurveMonitor
from clepr.training.resume import resumable, run_key

NETWORKS = (0, 1)
# `dvc plots` fails on a missing column, so every method writes these.
PLOTTED = ["epoch", "loss", "ce", "ce_soft", "triplet", "triplet_soft", "contrast"]
PLOTTED += ["kept_share", "clusters", "unclustered", "mAP"]


def network_path(folder: Path, number: int) -> Path:
    return folder / f"network{number + 1}.safetensors"


def pretrain(run: Params, source: Prepared, folder: Path, keeper: str = "") -> None:
    """Write the two source networks, or with no source ImageNet's one."""
    settings = resolved(run, "pretrain")
    if not len(source):
        torch.manual_seed(run.seed)
        save_model(network_path(folder, 0), imagenet_encoder(run.network, source.size), settings)
        return
    engine = Engine(run)
    labelled = _labelled(source, engine)
    assert labelled
    monitor = CurveMonitor(source, engine, run.curve_images, pseudo_labels=False)
    with resumable(_key(run, settings, source), keeper) as checkpoint:
        for number in NETWORKS:
            seed = len(NETWORKS) * run.seed + number
            torch.manual_seed(seed)
            task = _task(run, engine, labelled.images, labelled, seed, folder)
            method = Supervised(run.pretrain, task)
            trainer = Trainer(method, engine, f"network{number + 1}")
            curves = trainer.run(checkpoint.named(f"network{number}"), monitor)
            threshold = _threshold(engine, method.current(), labelled.images, labelled.labels, "the source's labels")
            if not processes.rank():
                engine.settle_precision(method.current(), labelled.images)
                save_model(network_path(folder, number), method.current(), settings, threshold)
                write_text(folder / f"curves{number + 1}.csv", _curves_csv(curves))


def adapt(
    run: Params, source: Prepared, target: Prepared, pretrained: Path, folder: Path, curves_path: Path, keeper: str = ""
) -> None:
    """Write the model to `folder`, and what else training leaves to its sub-folder `training`."""
    settings = resolved(run)
    engine = Engine(run)
    images = engine.images(target.split("train"))
    torch.manual_seed(run.seed)
    task = _task(run, engine, images, _labelled(source, engine), run.seed, pretrained)
    starts = [_file_hash(path) for path in sorted(pretrained.glob("network*"))]
    with resumable(_key(run, [settings, starts], source, target), keeper) as checkpoint:
        if run.method == "source_only":
            encoders, curves, labels = {"target": task.pretrained(0)}, [], np.full(len(images), -1)
            if run.source_only.target_statistics:
                engine.adapt_statistics(encoders["target"], images)
        else:
            method = METHODS[run.method](run.method_settings, task)
            monitor = CurveMonitor(target, engine, run.curve_images, pseudo_labels=True)
            curves = Trainer(method, engine, run.method).run(checkpoint, monitor)
            encoders, labels = method.finish(), method.labels.cpu().numpy()
        threshold = _threshold(engine, encoders["target"], images, labels, "the last epoch's pseudo-labels")
        if run.method == "source_only":
            threshold = read_model(network_path(pretrained, 0)).threshold
        if not processes.rank():
            if "source" in encoders:
                save_model(folder / "training" / "source_model.safetensors", encoders["source"], settings)
            record = {"settings": settings, "threshold": threshold, "environment": _environment(engine)}
            write_json(folder / "training" / "run.json", record)
            write_text(curves_path, _curves_csv(curves))
            engine.settle_precision(encoders["target"], images)
            save_model(folder / "model.safetensors", encoders["target"], settings, threshold)


def pretrained_encoder(run: Params, folder: Path, number: int, size: Size) -> Encoder:
    # With no source the stored network may have another image size than the target, and is ImageNet's anyway.
    if run.source == NO_SOURCE:
        return imagenet_encoder(run.network, size)
    encoder = read_model(network_path(folder, number)).encoder
    encoder.architecture = dataclasses.replace(encoder.architecture, needs_float32=False)  # settled again at the end
    return encoder


def _task(run: Params, engine: Engine, images: Images, source: Labelled | None, seed: int, pretrained: Path) -> Task:
    size = images.pixels.shape[1], images.pixels.shape[2]

    def placed(encoder: Encoder) -> Encoder:
        place(encoder, engine.device)
        return encoder

    return Task(
        images,
        source,
        engine,
        seed,
        imagenet=lambda: placed(imagenet_encoder(run.network, size)),
        pretrained=lambda number: placed(pretrained_encoder(run, pretrained, number, size)),
    )


def _labelled(source: Prepared, engine: Engine) -> Labelled | None:
    train = source.split("train")
    return Labelled(engine.images(train), train.codes("identity")) if len(train) else None


def _threshold(
    engine: Engine, encoder: Encoder, images: Images, labels: np.ndarray, labelled_by: str
) -> dict[str, Any] | None:
    rows = threshold_rows(labels)
    if not len(rows):
        return None
    return find_threshold(engine.embed(encoder, images, rows).cpu().numpy(), labels[rows], len(labels), labelled_by)


def _key(run: Params, settings: object, *sets: Prepared) -> str:
    data = [[each.size, each.manifest.drop(columns="path").to_numpy().tolist()] for each in sets]
    weights = run.network.weights and Path(run.network.weights).is_file() and _file_hash(Path(run.network.weights))
    return run_key(settings, run.curve_images, weights, data)


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _curves_csv(curves: list[Row]) -> str:
    table = pd.DataFrame(curves)
    columns = list(dict.fromkeys([*PLOTTED, *table.columns]))
    return table.reindex(columns=columns).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def _environment(engine: Engine) -> dict[str, str]:
    versions = {module.__name__: module.__version__ for module in (clepr, torch, timm, faiss, np)}
    return versions | {"device": describe(engine.device), "precision": str(engine.dtype).removeprefix("torch.")}
