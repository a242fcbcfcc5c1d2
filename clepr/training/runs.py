"""Pre-training and adaptation, from prepared sets to model files and curves."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import clepr
from clepr.common.code import code_digest, library_version
from clepr.common.files import file_hash, write_json, write_text
from clepr.common.hardware import describe
from clepr.common.progress import log
from clepr.data.images import Images
from clepr.data.prepared import Prepared
from clepr.data.sightings import Sightings
from clepr.evaluation.calibration import find_calibration
from clepr.evaluation.threshold import find_threshold, threshold_rows
from clepr.evaluation.verdict import ADAPTED_MODEL
from clepr.labels.travel_times import TravelTimes
from clepr.methods.base import Labelled, Task
from clepr.methods.files import method_file
from clepr.methods.registry import find_method, needs_of, resolved, run_settings, title_of
from clepr.methods.supervised import Supervised
from clepr.models.encoder import Encoder
from clepr.models.inference import place
from clepr.models.model_file import read_model, save_model
from clepr.models.start import earlier_model, starting_encoder, with_plain_head
from clepr.settings.methods import Training
from clepr.settings.params import NUMERICS
from clepr.settings.schema import NO_SOURCE, Params, Size
from clepr.training import processes
from clepr.training.check import did_adapting_help
from clepr.training.engine import Engine
from clepr.training.held_out import held_out
from clepr.training.loop import Row, Trainer
from clepr.training.monitor import CurveMonitor
from clepr.training.resume import Checkpoint

NETWORKS = (0, 1)
# `dvc plots` fails on a missing column, so every method writes these.
PLOTTED = ["epoch", "loss", "ce", "ce_soft", "triplet", "triplet_soft", "contrast"]
PLOTTED += ["kept_share", "clusters", "unclustered", "mAP"]


def network_path(folder: Path, number: int) -> Path:
    return folder / f"network{number + 1}.safetensors"


def pretrain(run: Params, engine: Engine, source: Prepared, folder: Path, checkpoint: Checkpoint) -> None:
    """Write the two source networks, or with no source ImageNet's one."""
    settings = _pretraining_settings(run)
    if not (labelled := _labelled(source, engine)):
        torch.manual_seed(run.seed)
        if processes.rank() == 0:
            earlier = earlier_model(run.network)
            encoder = earlier.encoder if earlier else starting_encoder(run.network, source.size)
            save_model(network_path(folder, 0), encoder, settings)
        return
    images = engine.keep_on_device(labelled.images)
    monitor = CurveMonitor(source, engine, run.curve_images, pseudo_labels=False)
    for number in NETWORKS:
        name, seed = f"network{number + 1}", len(NETWORKS) * run.seed + number
        torch.manual_seed(seed)
        method = Supervised(run.pretrain, _task(run, engine, images, labelled, seed, folder))
        own = checkpoint.named(name)
        curves = Trainer(method, engine, name).run(own, own.load(), monitor)
        encoder = method.current()
        threshold = _threshold(engine, encoder, images, labelled.labels, "the source's labels")
        if processes.rank() == 0:
            save_model(
                network_path(folder, number), encoder, settings, threshold, engine.needs_float32(encoder, images)
            )
            write_text(folder / f"curves{number + 1}.csv", _curves_csv(curves))


def adapt(
    run: Params,
    engine: Engine,
    sets: tuple[Prepared, Prepared],
    pretrained: Path,
    folder: Path,
    checkpoint: Checkpoint,
    show_curves: Callable[[str, list[str]], None] = lambda *_: None,
) -> None:
    """Write the model to `folder`, and what else training leaves to its sub-folder `training`.

    If held-out images show that adapting did harm, a method that `keeps_the_better` ships the starting network.
    After each epoch, `show_curves` is given the curves so far as a CSV, and the names of the loss's terms.
    """
    source, target = sets
    is_held_out = held_out(run, target)
    trained_rows = np.flatnonzero(~is_held_out)
    images = engine.keep_on_device(engine.images(target.split("train"), trained_rows))
    labelled = _labelled(source, engine)
    if labelled and needs_of(run).source_images:
        engine.keep_on_device(labelled.images)
    _mention_unused(run, images.sightings)
    torch.manual_seed(run.seed)
    state = checkpoint.load()
    task = _task(run, engine, images, labelled, run.seed, pretrained, is_resumed=state is not None)
    method = find_method(run.method)(run_settings(run), task)
    trains, curves, loss_terms = isinstance(method.settings, Training), [], []
    if trains:
        monitor = CurveMonitor(target, engine, run.curve_images, pseudo_labels=True, trained_rows=trained_rows)
        trainer = Trainer(method, engine, run.method, lambda rows, terms: show_curves(_curves_csv(rows), terms))
        curves, loss_terms = trainer.run(checkpoint, state, monitor), trainer.names
    encoders = method.finish()
    shipped, labels = encoders["target"], method.labels.cpu().numpy()
    verdict = None
    if trains:
        start = pretrained_encoder(run, pretrained, 0, target.size)
        verdict = did_adapting_help(engine, target, is_held_out, start, shipped, run.seed)
        if verdict.verdict == "harmed" and method.keeps_the_better:
            shipped, verdict = start, replace(verdict, model="before")
            # The new routes were weighed against the adapted model's cosines, and would drown another's.
            method.travel_times = task.earlier.travel_times if task.earlier else TravelTimes()
    threshold = _threshold(engine, shipped, images, labels, "the last epoch's pseudo-labels")
    if not trains and not threshold:
        threshold = read_model(network_path(pretrained, 0)).threshold
    calibration = find_calibration(
        target.split("train").manifest, partial(engine.embed, shipped, engine.images(target))
    )
    if processes.rank() == 0:
        settings, needs_float32 = resolved(run), engine.needs_float32(shipped, images)
        if "source" in encoders:
            path = folder / "training" / "source_model.safetensors"
            save_model(path, encoders["source"], settings, needs_float32=needs_float32)
        if shipped is not encoders["target"]:
            save_model(folder / "training" / ADAPTED_MODEL, encoders["target"], settings, needs_float32=True)
        record = {
            "title": title_of(run.method),
            "settings": settings,
            "threshold": threshold,
            "loss_terms": loss_terms,
            "travel_times": method.travel_times.to_json(),
            "held_out_images": int(is_held_out.sum()),
            "adapting": verdict.to_json() if verdict else None,
            "environment": _environment(engine),
        }
        write_json(folder / "training" / "run.json", record)
        write_text(folder / "training" / "curves.csv", _curves_csv(curves))
        save_model(
            folder / "model.safetensors", shipped, settings, threshold, needs_float32, method.travel_times, calibration
        )


def pretrained_encoder(run: Params, folder: Path, number: int, size: Size) -> Encoder:
    # With no source the stored network may have another image size than the target, and is ImageNet's anyway.
    if run.source == NO_SOURCE:
        return starting_encoder(run.network, size)
    return read_model(network_path(folder, number)).encoder


def pretraining_key(run: Params, source: Prepared) -> str:
    """Names a resume state. It changes with the settings, the data, the starting weights and the code."""
    return _key(run, _pretraining_settings(run), [source], [], [])


def adaptation_key(run: Params, sets: tuple[Prepared, Prepared], pretrained: Path | None) -> str:
    """The same for adaptation. `pretrained` is None where the run pre-trains for itself."""
    networks = sorted(pretrained.glob("network*")) if pretrained else []
    return _key(run, resolved(run), list(sets), networks, [method_file(run.method)])


def _key(run: Params, settings: object, sets: list[Prepared], weights: list[Path], code: list[Path]) -> str:
    data = [[each.size, each.manifest.drop(columns="path").to_numpy().tolist()] for each in sets]
    starts = [file_hash(path) for path in (*weights, run.network.weights) if path]
    inputs = [settings, run.curve_images, data, starts, code_digest(Path(__file__), *code)]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]


def _mention_unused(run: Params, sightings: Sightings) -> None:
    known = {"tracks": (sightings.tracks >= 0).any(), "times": np.isfinite(sightings.times).any()}
    if (unused := [name for name in known if known[name]]) and not needs_of(run).tracks_and_times:
        log.info(f"{title_of(run.method)} leaves the target's {' and '.join(unused)} unused.")


def _pretraining_settings(run: Params) -> dict[str, Any]:
    return run.model_dump(mode="json", include={"source", "seed", "network", "pretrain", *NUMERICS})


def _task(
    run: Params,
    engine: Engine,
    images: Images,
    source: Labelled | None,
    seed: int,
    pretrained: Path,
    is_resumed: bool = False,
) -> Task:
    size = images.pixels.shape[1], images.pixels.shape[2]
    earlier = None if source else earlier_model(run.network, size)
    if earlier:
        place(earlier.encoder, engine.device)
    return Task(
        images,
        source,
        engine,
        seed,
        imagenet=lambda: place(with_plain_head(starting_encoder(run.network, size)), engine.device),
        pretrained=lambda number: place(
            with_plain_head(pretrained_encoder(run, pretrained, number, size)), engine.device
        ),
        is_resumed=is_resumed,
        earlier=earlier,
    )


def _labelled(source: Prepared, engine: Engine) -> Labelled | None:
    train = source.split("train")
    return Labelled(engine.images(train), train.identities) if len(train) else None


def _threshold(
    engine: Engine, encoder: Encoder, images: Images, labels: np.ndarray, labelled_by: str
) -> dict[str, Any] | None:
    rows = threshold_rows(labels)
    if not len(rows):
        return None
    return find_threshold(engine.embed(encoder, images, rows).cpu().numpy(), labels[rows], len(labels), labelled_by)


def _curves_csv(curves: list[Row]) -> str:
    table = pd.DataFrame(curves)
    columns = list(dict.fromkeys([*PLOTTED, *table.columns]))
    return table.reindex(columns=columns).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def _environment(engine: Engine) -> dict[str, str]:
    versions = {"clepr": clepr.__version__} | {
        name: library_version(name) for name in ("torch", "timm", "faiss", "numpy")
    }
    return versions | {"device": describe(engine.device), "precision": str(engine.dtype).removeprefix("torch.")}
