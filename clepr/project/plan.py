"""From the options of `clepr init` to a project's settings."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clepr.common.errors import InputError, listing, suggestion
from clepr.common.progress import clock
from clepr.data.find import find_set
from clepr.data.layouts import benchmark_folders, read_layout
from clepr.data.listing import Listing, linked_folders
from clepr.project.presets import DEMO_SETS, DEMO_STUDY, DEMO_TASK, PRESETS, preset_params, suited_to
from clepr.project.study import RATES, Study, estimated_seconds, with_study
from clepr.report.catalogue import has_long_epochs
from clepr.settings.fields import overlay
from clepr.settings.params import main_run
from clepr.settings.schema import METHODS, NO_SOURCE, Params

PREFERRED_TARGETS = ("Market1501", "DukeMTMC", "MSMT17", "CUHK03", "VeRi776")
PREFERRED_SOURCES = ("DukeMTMC", "CUHK03", "PersonX", "MSMT17")  # for Market-1501


@dataclass(frozen=True)
class Options:
    preset: str | None = None
    method: str | None = None
    source: Path | None = None
    target: Path | None = None
    data: Path | None = None
    source_folders: str | None = None
    target_folders: str | None = None
    camera_pattern: str | None = None
    kind: str = "auto"
    weights: Path | None = None
    ibn_weights: Path | None = None
    ablations: bool = False
    seeds: int = 1


@dataclass
class Sets:
    """The project's data sets, by name."""

    entries: dict[str, dict[str, Any]] = field(default_factory=dict)
    listings: dict[str, Listing] = field(default_factory=dict)

    def add(self, path: Path, **how: Any) -> str:
        path = Path(os.path.abspath(path))
        found = find_set(path, how.get("folders"), how.get("camera_pattern"))
        if found.training_rows.empty:
            raise InputError(f"The train split of {path} is missing.")
        entry = {"path": str(path if found.layout == "csv" else found.root)} | how
        if found.layout == "csv":
            entry["images"] = os.path.commonpath(
                {os.path.normpath((found.root / file).parent) for file in found.table.path}
            )
        for name, other in self.entries.items():
            if other["path"] == entry["path"] and self.listings[name].table.equals(found.table):
                return name
        stem = re.sub(r"[^a-z0-9_]+", "_", (found.benchmark or Path(entry["path"]).stem).lower()).strip("_")
        name = stem if stem[:1].isalpha() else f"set_{stem}".rstrip("_")
        # YAML and DVC would read some words as other things than names.
        while name in (
            *self.entries,
            *DEMO_SETS,
            NO_SOURCE,
            "null",
            "true",
            "false",
            "yes",
            "no",
            "on",
            "off",
            "y",
            "n",
        ):
            name += "_set"
        self.entries[name], self.listings[name] = entry, found
        return name

    def training_images(self, name: str) -> int:
        return len(self.listings[name].training_rows)

    def is_labelled(self, name: str) -> bool:
        return len(set(self.listings[name].training_rows.identity) - {""}) > 1

    @property
    def benchmarks(self) -> dict[str, str]:
        return {found.benchmark: name for name, found in self.listings.items() if found.benchmark}


@dataclass(frozen=True)
class Plan:
    params: Params
    notes: list[str]
    linked_folders: list[str]

    @property
    def has_demo(self) -> bool:
        return any(entry.path.startswith("data/demo/") for entry in self.params.sets.values())


def plan_project(options: Options) -> Plan:
    preset = options.preset or ("cpu" if options.target or options.data else "demo")
    _check_options(options, preset)
    sets = Sets()
    source, target = _main_task(options, preset, sets)
    is_demo_target = target not in sets.entries
    method = options.method or ("camera_contrast" if source == NO_SOURCE else "clepr")
    notes = [f"Preset {preset}: {method}, from {'ImageNet' if source == NO_SOURCE else source} to {target}."]
    if source == NO_SOURCE and not options.method:
        notes.append("There is no source, so the method is camera_contrast: the most accurate that needs none.")

    params = overlay(preset_params(preset), {"method": method, "source": source, "target": target})
    demo_images = params.demo.identities * params.demo.cameras * params.demo.shots
    images = dict.fromkeys(DEMO_SETS, demo_images) | {name: sets.training_images(name) for name in sets.entries}
    if options.weights:
        params = overlay(params, {"network": {"weights": os.path.abspath(options.weights)}})
    if not is_demo_target and not sets.listings[target].benchmark:
        params = suited_to(params, images[target])
        if not any(sets.listings[target].table.camera):
            notes.append(
                "No cameras are known. They make the model much better: see --target-folders and --camera-pattern."
            )

    ibn_weights = os.path.abspath(options.ibn_weights) if options.ibn_weights else None
    study = Study(params, sets.benchmarks, ibn_weights, options.seeds, params.spcl.steps)
    if not is_demo_target and has_long_epochs(sets.listings[target].benchmark):
        params = study.params = overlay(params, {"spcl": {"steps": 2 * params.spcl.steps}})
    if options.data:
        study.add_published()
    if options.ablations:
        is_labelled = is_demo_target or sets.is_labelled(target)
        study.add_ablations(source, target, images[target], is_labelled)
    elif not (sets.entries or options.source):
        for name, run in DEMO_STUDY.items():
            study.add_seeds(name, run)
    if study.left_out:
        notes.append(listing("Left out of the study", sorted(study.left_out)))
    params = _with_sets(with_study(params, study.runs), sets)
    main_run(params)

    seconds = 60 * round(1 + estimated_seconds(params, preset, images) / 60)
    runs = f"The main experiment and {len(study.runs)} study runs take" if study.runs else "Training takes"
    notes.append(f"{runs} an estimated {clock(seconds)} on {RATES[preset][2]}.")
    used = [found for name, found in sets.listings.items() if name in params.all_sets]
    return Plan(params, notes, [folder for found in used for folder in linked_folders(found)])


def _check_options(options: Options, preset: str) -> None:
    for what, value, valid in (("preset", preset, PRESETS), ("method", options.method, METHODS)):
        if value and value not in valid:
            raise InputError(f"There is no {what} `{value}`. {suggestion(value, valid)}")
    if preset != "demo" and not (options.target or options.data):
        raise InputError(f"The {preset} preset needs --target, or --data with the benchmarks.")
    for file in (options.weights, options.ibn_weights):
        if file and not file.is_file():
            raise InputError(f"{file} does not exist.")
    if options.data and not options.data.is_dir():
        raise InputError(f"{options.data} is not a folder.")


def _main_task(options: Options, preset: str, sets: Sets) -> tuple[str, str]:
    source, target = (DEMO_TASK["source"], DEMO_TASK["target"]) if preset == "demo" else (NO_SOURCE, "")
    if str(options.source) == NO_SOURCE:
        source = NO_SOURCE
    elif options.source:
        source = sets.add(options.source, kind=options.kind, folders=options.source_folders)
        if not sets.is_labelled(source):
            raise InputError(
                f"{options.source} has no identities. If its folders are named by them, add --source-folders identity."
            )
    if options.target:
        how = {"folders": options.target_folders, "camera_pattern": options.camera_pattern}
        target = sets.add(options.target, kind=options.kind, **how)
    if options.data:
        for root in benchmark_folders(options.data):
            if read_layout(root).benchmark not in (None, *sets.benchmarks):
                sets.add(root)
        found = sets.benchmarks
        if not (targets := [found[name] for name in PREFERRED_TARGETS if name in found]):
            raise InputError(
                f"{options.data} holds no benchmark to adapt to. Known are: {', '.join(PREFERRED_TARGETS)}."
            )
        if not options.target:
            target = targets[0]
            if not options.source:
                is_market = target == found.get("Market1501")
                source = next((found[name] for name in PREFERRED_SOURCES if is_market and name in found), NO_SOURCE)
    return source, target


def _with_sets(params: Params, sets: Sets) -> Params:
    """Only the sets that a run uses, because each listed one is decoded."""
    used = {
        params.source,
        params.target,
        *(run[role] for run in params.study.values() for role in ("source", "target")),
    }
    entries = {name: entry for name, entry in (DEMO_SETS | sets.entries).items() if name in used}
    listed = {name: entry for name, entry in entries.items() if "images" in entry}
    return overlay(
        params, {"sets": {name: entries[name] for name in entries if name not in listed}, "csv_sets": listed}
    )
