"""Write the study: the runs that the papers' tables need, as far as the data allow."""

import copy
import re
from dataclasses import dataclass, field
from typing import Any

from clepr.report.catalogue import TABLES, Variant, has_long_epochs, published_rows
from clepr.settings.fields import overlay
from clepr.settings.methods import MOST_DENSE_IMAGES, Mmt, Training
from clepr.settings.params import main_run, study_run
from clepr.settings.schema import NO_SOURCE, Params

# Images a second, in training and in embedding. The H100's are assumed, not measured.
RATES = {"paper": (3500, 12000, "one H100"), "cpu": (200, 750, "two cores"), "demo": (330, 2500, "two cores")}


@dataclass
class Study:
    params: Params
    benchmarks: dict[str, str]  # benchmark: the name of its set
    ibn_weights: str | None
    seeds: int
    spcl_steps: int  # of a usual epoch
    runs: dict[str, dict[str, Any]] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)  # what is missing for further runs
    listed: list[Params] = field(default_factory=list)

    def add_published(self) -> None:
        names = self.benchmarks | {NO_SOURCE: NO_SOURCE}
        for row in published_rows():
            if row.variant is None:
                continue
            missing = [benchmark for benchmark in (row.source, row.target) if benchmark not in names]
            if "network" in row.variant.overrides and not self.ibn_weights:
                missing.append("--ibn-weights")
            if missing:
                self.left_out.add(f"{row.source} → {row.target}, {row.variant.method}: needs {' and '.join(missing)}")
            else:
                self.add(row.variant, names[row.source], names[row.target])

    def add_ablations(self, source: str, target: str, images: int, is_labelled: bool) -> None:
        for table in TABLES:
            for variant in table.variants:
                if "network" in variant.overrides and not self.ibn_weights:
                    self.left_out.add(f"{source} → {target}, {variant.method}: needs --ibn-weights")
                elif variant.is_oracle and not is_labelled:
                    self.left_out.add(f"the oracle: needs the identities of {target}")
                elif "clustering" in variant.overrides.get("spcl", {}) and images > MOST_DENSE_IMAGES:
                    self.left_out.add(f"SpCL's other clusterings: take up to {MOST_DENSE_IMAGES:,} images")
                elif source != NO_SOURCE or not variant.needs_source:
                    self.add(variant, target if variant.is_oracle else source, target)

    def add(self, variant: Variant, source: str, target: str) -> None:
        run: dict[str, Any] = {"method": variant.method, "source": source, "target": target}
        run |= copy.deepcopy(variant.overrides)
        if "network" in run:
            run["network"]["weights"] = self.ibn_weights
        benchmark = next((key for key, name in self.benchmarks.items() if name == target), None)
        steps = self.spcl_steps * (2 if has_long_epochs(benchmark) else 1)
        if variant.method == "spcl" and steps != self.params.spcl.steps:
            run.setdefault("spcl", {})["steps"] = steps
        changes = [f"{key}_{value}" for section in variant.overrides.values() for key, value in section.items()]
        name = re.sub(r"[^\w-]", "", "_".join([f"{source}_to_{target}", variant.method, *changes]).lower())
        self.add_seeds(name, run)

    def add_seeds(self, name: str, run: dict[str, Any]) -> None:
        """Equal runs are listed once."""
        if (settings := overlay(self.params, run)) not in self.listed:
            self.listed.append(settings)
            seeds = 1 if run["method"] == "source_only" else self.seeds  # all seeds share one pre-training
            self.runs |= {name: run} | {f"{name}_seed{seed}": run | {"seed": seed} for seed in range(1, seeds)}


def with_study(params: Params, runs: dict[str, dict[str, Any]]) -> Params:
    return overlay(params, {"study": runs, "study_sources": sorted({run["source"] for run in runs.values()})})


def estimated_seconds(params: Params, preset: str, images: dict[str, int]) -> float:
    """`images` counts each set's training images. A forward pass alone is taken as a third of a training pass."""
    training_rate, embedding_rate, _ = RATES[preset]

    def seen(section: Training) -> int:
        return section.epochs * section.steps * section.batch_size

    runs = [main_run(params), *(study_run(params, name) for name in params.study)]
    pretrainings = sum(source != NO_SOURCE for source in (params.source, *params.study_sources))
    trained, embedded = 2.0 * pretrainings * seen(params.pretrain), 0
    for run in runs:
        section, size = run.method_settings, images[run.target]
        embedded += 3 * size
        if isinstance(section, Mmt):
            trained, embedded = trained + 8 / 3 * seen(section), embedded + 2 * section.epochs * size
        elif run.method == "spcl":
            trained += (1 + (run.source != NO_SOURCE)) * seen(section)
        elif isinstance(section, Training):
            trained, embedded = trained + seen(section), embedded + section.epochs * size
    return trained / training_rate + embedded / embedding_rate
