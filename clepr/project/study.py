"""Write the study: the runs that the papers' tables need, as far as the data allow."""

import copy
import re
from dataclasses import dataclass, field
from typing import Any

from clepr.common.errors import InputError
from clepr.methods.registry import find_method, for_benchmark, needs_of, resolved, run_settings
from clepr.project.catalogue import TABLES, Variant, published_rows
from clepr.settings.schema import NO_SOURCE, Params


@dataclass
class Study:
    params: Params
    benchmarks: dict[str, str]  # benchmark: the name of its set
    ibn_weights: str | None
    seeds: int
    runs: dict[str, dict[str, Any]] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)  # what is missing for further runs
    listed: list[dict[str, Any]] = field(default_factory=list)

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
        for variant in (variant for table in TABLES for variant in table.variants):
            if "network" in variant.overrides and not self.ibn_weights:
                self.left_out.add(f"{source} → {target}, {variant.method}: needs --ibn-weights")
            elif variant.is_oracle and not is_labelled:
                self.left_out.add(f"the oracle: needs the identities of {target}")
            elif (source != NO_SOURCE or not variant.needs_source) and self._suits(variant, images):
                self.add(variant, target if variant.is_oracle else source, target)

    def _suits(self, variant: Variant, images: int) -> bool:
        settings = run_settings(self.params.overlay({"method": variant.method} | variant.overrides))
        try:
            find_method(variant.method).check_target(settings, variant.method, images)
        except InputError as error:
            self.left_out.add(str(error))
            return False
        return True

    def add(self, variant: Variant, source: str, target: str) -> None:
        run: dict[str, Any] = {"method": variant.method, "source": source, "target": target}
        run |= copy.deepcopy(variant.overrides)
        if "network" in run:
            run["network"]["weights"] = self.ibn_weights
        benchmark = {name: benchmark for benchmark, name in self.benchmarks.items()}.get
        if schedule := for_benchmark(self.params, variant.method, benchmark(target), benchmark(self.params.target)):
            run.setdefault(variant.method, {}).update(schedule[variant.method])
        changes = [f"{key}_{value}" for section in variant.overrides.values() for key, value in section.items()]
        name = re.sub(r"[^\w-]", "", "_".join([f"{source}_to_{target}", variant.method, *changes]).lower())
        self.add_seeds(name, run)

    def add_seeds(self, name: str, run: dict[str, Any]) -> None:
        """Equal runs are listed once."""
        whole = self.params.overlay(run)
        if (settings := resolved(whole)) not in self.listed:
            self.listed.append(settings)
            seeds = self.seeds if needs_of(whole).students else 1  # all seeds share one pre-training
            self.runs |= {name: run} | {f"{name}_seed{seed}": run | {"seed": seed} for seed in range(1, seeds)}


def with_study(params: Params, runs: dict[str, dict[str, Any]]) -> Params:
    return params.overlay({"study": runs, "study_sources": sorted({run["source"] for run in runs.values()})})
