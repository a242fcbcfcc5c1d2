"""Adaptation, from prepared sets to the model file, its record and its curves."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

import clepr
from clepr.common.code import library_version
from clepr.common.files import write_json, write_text
from clepr.common.hardware import describe
from clepr.common.progress import log
from clepr.data.prepared import Prepared
from clepr.data.sightings import Sightings
from clepr.evaluation.calibration import find_calibration
from clepr.evaluation.verdict import ADAPTED_MODEL
from clepr.labels.travel_times import TravelTimes
from clepr.methods.files import method_file
from clepr.methods.registry import find_method, needs_of, resolved, run_settings, title_of
from clepr.models.model_file import read_model, save_model
from clepr.settings.methods import Training
from clepr.settings.schema import Params
from clepr.training import processes
from clepr.training.check import did_adapting_help
from clepr.training.engine import Engine
from clepr.training.held_out import held_out
from clepr.training.loop import Trainer
from clepr.training.monitor import CurveMonitor
from clepr.training.resume import Checkpoint
from clepr.training.runs import (
    curves_csv,
    labelled_source,
    network_path,
    pretrained_encoder,
    resume_key,
    sampled_threshold,
    task_of,
)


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
    labelled = labelled_source(source, engine)
    if labelled and needs_of(run).source_images:
        engine.keep_on_device(labelled.images)
    _mention_unused(run, images.sightings)
    torch.manual_seed(run.seed)
    state = checkpoint.load()
    task = task_of(run, engine, images, labelled, run.seed, pretrained, is_resumed=state is not None)
    method = find_method(run.method)(run_settings(run), task)
    trains, curves, loss_terms = isinstance(method.settings, Training), [], []
    if trains:
        monitor = CurveMonitor(target, engine, run.curve_images, pseudo_labels=True, trained_rows=trained_rows)
        trainer = Trainer(method, engine, run.method, lambda rows, terms: show_curves(curves_csv(rows), terms))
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
    threshold = sampled_threshold(engine, shipped, images, labels, "the last epoch's pseudo-labels")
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
        write_text(folder / "training" / "curves.csv", curves_csv(curves))
        save_model(
            folder / "model.safetensors", shipped, settings, threshold, needs_float32, method.travel_times, calibration
        )


def adaptation_key(run: Params, sets: tuple[Prepared, Prepared], pretrained: Path | None) -> str:
    """Names its resume state. `pretrained` is None where the run pre-trains for itself."""
    networks = sorted(pretrained.glob("network*")) if pretrained else []
    return resume_key(run, resolved(run), list(sets), networks, [Path(__file__), method_file(run.method)])


def _mention_unused(run: Params, sightings: Sightings) -> None:
    known = {"tracks": (sightings.tracks >= 0).any(), "times": np.isfinite(sightings.times).any()}
    if (unused := [name for name in known if known[name]]) and not needs_of(run).tracks_and_times:
        log.info(f"{title_of(run.method)} leaves the target's {' and '.join(unused)} unused.")


def _environment(engine: Engine) -> dict[str, str]:
    versions = {"clepr": clepr.__version__} | {
        name: library_version(name) for name in ("torch", "timm", "faiss", "numpy")
    }
    return versions | {"device": describe(engine.device), "precision": str(engine.dtype).removeprefix("torch.")}
