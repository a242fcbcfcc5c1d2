"""From the options of `clepr init` to a project's settings."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clepr.common.errors import InputError, listing, suggestion
from clepr.data.benchmarks import BENCHMARKS, benchmark_folders
from clepr.data.find import find_set
from clepr.methods.files import built_in_names
from clepr.methods.registry import check_methods, find_method, for_benchmark, needs_of, settings_of
from clepr.project.sets import DEMO_SETS, Sets
from clepr.project.study import Study, with_study
from clepr.project.weights import starting_from
from clepr.settings.methods import Training
from clepr.settings.presets import PRESETS, preset_params
from clepr.settings.schema import NO_SOURCE, DataSet, Params

BEST_METHOD, METHOD_THAT_ONLY_SCORES = "camera_contrast", "source_only"
PREFERRED_TARGETS = ("Market1501", "DukeMTMC", "MSMT17", "CUHK03", "VeRi776")
PREFERRED_SOURCES = ("DukeMTMC", "CUHK03", "PersonX", "MSMT17")  # for Market-1501
PRESETS_IMAGES = BENCHMARKS["Market1501"].counts["train"]["images"]  # what their schedules are made for
FEWEST_STEPS = 250
DEMO_TASK = {"source": "day", "target": "dusk"}
DEMO_STUDY: dict[str, dict[str, Any]] = {
    "clepr_p0_05": {"method": "clepr", **DEMO_TASK, "p0": 0.5},
    "clepr_l1": {"method": "clepr", **DEMO_TASK, "clepr": {"contrast": "l1"}},
    "clepr_l3": {"method": "clepr", **DEMO_TASK, "clepr": {"contrast": "l3"}},
    **{name: {"method": name, **DEMO_TASK} for name in ("p2lr", "mmt", "spcl", "cluster_contrast", "camera_contrast")},
}


@dataclass(frozen=True)
class Options:
    preset: str | None = None
    method: str | None = None
    source: DataSet | None = None
    target: DataSet | None = None
    data: Path | None = None
    weights: Path | None = None
    ibn_weights: Path | None = None
    ablations: bool = False
    seeds: int = 1
    backbone: str | None = None

    @property
    def is_demo(self) -> bool:
        return not (self.source or self.target or self.data)


@dataclass(frozen=True)
class Plan:
    params: Params
    sets: Sets
    notes: list[str]


def plan_project(options: Options) -> Plan:
    preset = options.preset or ("cpu" if options.target or options.data else "demo")
    _check_options(options, preset)
    # Before the sets, which can take minutes to read.
    params = starting_from(preset_params(preset), options.backbone, options.weights)
    sets = Sets()
    source, target = _main_task(options, preset, sets)
    found = sets.listings.get(target)  # None for the demo's
    params = params.overlay({"source": source, "target": target})
    images = len(found.training_rows) if found else params.demo.identities * params.demo.cameras * params.demo.shots
    if options.method or not options.is_demo:
        params = params.overlay({"method": options.method or (BEST_METHOD if images else METHOD_THAT_ONLY_SCORES)})
    if not images and needs_of(params).students:
        raise InputError(f"The train split of {target} is missing. To score it as it is, leave --method out.")
    if found and images:
        params = suited_to(params, images, found.benchmark)

    ibn_weights = os.path.abspath(options.ibn_weights) if options.ibn_weights else None
    study = Study(params, sets.benchmarks, ibn_weights, options.seeds)
    if options.data:
        study.add_published()
    if options.ablations:
        study.add_ablations(source, target, images, is_labelled=not found or sets.is_labelled(target))
    elif options.is_demo:
        for name, run in DEMO_STUDY.items():
            study.add_seeds(name, run)
    params = _with_sets(with_study(params, study.runs), sets)
    check_methods(params)

    notes = [f"Preset {preset}: {params.method}, from {'ImageNet' if source == NO_SOURCE else source} to {target}."]
    if not images:
        notes.append("The target has no train split, so the network is scored as it is.")
    elif found and found.benchmark is None and found.table.camera.nunique() < 2:
        notes.append("There is one camera, or none is known. Cameras make the model much better: see --target-folders.")
    if study.left_out:
        notes.append(listing("Left out of the study", sorted(study.left_out)))
    return Plan(params, sets, notes)


def suited_to(params: Params, images: int, benchmark: str | None = None) -> Params:
    """Each method's schedule for the target: its paper's for a benchmark, or else by the number of images."""
    scale = 2.0 ** math.trunc(math.log2(images / PRESETS_IMAGES))  # in doublings and halvings
    for name in built_in_names():
        if benchmark:
            params = params.overlay(for_benchmark(params, name, benchmark))
        elif isinstance(usual := settings_of(params, name), Training) and usual.steps:
            steps = max(round(usual.steps * scale), min(usual.steps, math.ceil(FEWEST_STEPS / usual.epochs)))
            params = params.overlay({name: find_method(name).for_own_data(usual, steps)})
    return params


def _check_options(options: Options, preset: str) -> None:
    for what, value, valid in (("preset", preset, PRESETS), ("method", options.method, built_in_names())):
        if value and value not in valid:
            raise InputError(f"There is no {what} `{value}`. {suggestion(value, valid)}")
    if preset != "demo" and not (options.target or options.data):
        raise InputError(f"The {preset} preset needs --target, or --data with the benchmarks.")
    has_study = options.data or options.ablations
    if options.seeds > 1 and not (has_study or options.is_demo):
        raise InputError("--seeds repeats the runs of a study, and there is none. Add --ablations or --data.")
    if options.ibn_weights and not has_study:
        raise InputError("--ibn-weights is for the runs of a study, and there is none. Add --ablations or --data.")
    for file in (options.weights, options.ibn_weights):
        if file and not file.is_file():
            raise InputError(f"{file} does not exist.")
    if options.data and not options.data.is_dir():
        raise InputError(f"{options.data} is not a folder.")


def _main_task(options: Options, preset: str, sets: Sets) -> tuple[str, str]:
    source, target = (DEMO_TASK["source"], DEMO_TASK["target"]) if preset == "demo" else (NO_SOURCE, "")
    if options.source and options.source.path == NO_SOURCE:
        source = NO_SOURCE
    elif options.source:
        source = sets.add(options.source)
        if not sets.is_labelled(source):
            raise InputError(
                f"{options.source.path} has no identities to train on. If its folders are named by them, add "
                "--source-folders identity."
            )
    if options.target:
        target = sets.add(options.target)
    if options.data:
        for root in sorted(benchmark_folders(options.data)):
            entry = DataSet(path=os.path.abspath(root))
            if (listed := find_set(entry)).benchmark not in (None, *sets.benchmarks):
                sets.add(entry, listed)
        found = sets.benchmarks
        if not (targets := [found[name] for name in PREFERRED_TARGETS if name in found]):
            raise InputError(
                f"{options.data} holds no benchmark to adapt to, with its published counts to within a tenth. "
                f"Known are: {', '.join(PREFERRED_TARGETS)}."
            )
        if not options.target:
            target = targets[0]
            if not options.source:
                is_market = target == found.get("Market1501")
                source = next((found[name] for name in PREFERRED_SOURCES if is_market and name in found), NO_SOURCE)
    return source, target


def _with_sets(params: Params, sets: Sets) -> Params:
    """Only the sets that a run uses, because each listed one is decoded."""
    used = {run[role] for run in (dict(params), *params.study.values()) for role in ("source", "target")}
    blocks: dict[str, dict[str, Any]] = {"sets": {}, "csv_sets": {}}
    for name, entry in (DEMO_SETS | sets.entries).items():
        if name in used:
            blocks["csv_sets" if os.path.isfile(entry.path) else "sets"][name] = dict(entry)
    return params.overlay(blocks)
