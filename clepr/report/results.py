"""A finished run, as the tables and figures see it."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from clepr.common.files import read_json
from clepr.report.catalogue import METHOD_NAMES, Variant, has_long_epochs
from clepr.settings.fields import overlay
from clepr.settings.params import resolved
from clepr.settings.schema import NO_SOURCE, Params

Task = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Result:
    name: str
    folder: Path
    record: dict[str, Any]  # result.json
    curves: pd.DataFrame

    @property
    def settings(self) -> dict[str, Any]:
        return self.record["settings"]

    @property
    def method(self) -> str:
        return self.settings["method"]

    @property
    def target(self) -> str:
        return self.settings["target"]

    @property
    def task(self) -> Task:
        return self.settings["source"], self.target

    @property
    def test_images(self) -> int:
        return sum(
            counts["images"] for split, counts in self.record["sets"]["target"]["splits"].items() if split != "train"
        )

    @property
    def curve_is_sampled(self) -> bool:
        return "scored_images" in self.curves and bool(self.curves.scored_images.max() < self.test_images)

    @property
    def steering(self) -> dict[str, Any]:
        return self._steering(self.settings)

    def _steering(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings that make this run another experiment, and not a repeat."""
        sections = ["network", self.method]
        if self.task[0] != NO_SOURCE and self.method != "spcl":
            sections.append("pretrain")
        values = {f"{section}.{key}": value for section in sections for key, value in settings[section].items()}
        # A local file stands in for the download; its path says nothing of what it holds.
        return {key: value for key, value in values.items() if not key.endswith((".score_every", "network.weights"))}

    def changes(self, base: Params) -> dict[str, Any]:
        usual = self._steering(resolved(overlay(base, {"method": self.method})))
        return {key: value for key, value in self.steering.items() if value != usual[key]}

    def label(self, base: Params) -> str:
        changes = [f"{key.partition('.')[2]} = {value}" for key, value in self.changes(base).items()]
        return ", ".join([METHOD_NAMES[self.method], *changes])

    def is_variant(self, variant: Variant, base: Params) -> bool:
        return self.method == variant.method and not self.changes(overlay(base, variant.overrides))

    def papers_task(self) -> Task | None:
        """Its benchmarks' names, if they are complete copies at the papers' image size."""
        names = []
        for facts in self.record["sets"].values():
            if facts["layout"] == NO_SOURCE:
                names.append(NO_SOURCE)
            elif (
                facts["benchmark"]
                and not facts["differences"]
                and tuple(facts["size"]) == getattr(Params().size, facts["kind"])
            ):
                names.append(facts["benchmark"])
        return (names[0], names[1]) if len(names) == 2 else None


def papers_params(target: str | None) -> Params:
    params = Params()
    return overlay(params, {"spcl": {"steps": 2 * params.spcl.steps}}) if has_long_epochs(target) else params


def read_result(name: str, folder: Path, curves: Path) -> Result:
    return Result(name, folder, read_json(folder / "result.json"), pd.read_csv(curves))


def task_name(task: Task) -> str:
    return f"{'no source' if task[0] == NO_SOURCE else task[0]} → {task[1]}"


def by_task(results: list[Result]) -> dict[Task, list[Result]]:
    tasks = defaultdict(list)
    for result in results:
        tasks[result.task].append(result)
    return tasks


def repeats(results: list[Result]) -> list[list[Result]]:
    """Runs that differ only in their seed, with each seed once."""
    groups: dict[str, dict[int, Result]] = defaultdict(dict)
    for result in results:
        key = (result.task, result.method, result.steering, result.settings["network"]["weights"])
        groups[repr(key)].setdefault(result.settings["seed"], result)
    return [list(group.values()) for group in groups.values()]
