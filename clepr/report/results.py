"""A finished run, as the tables and figures see it."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from clepr.common.files import read_json
from clepr.settings.schema import NO_SOURCE, Params

Task = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Result:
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
    def title(self) -> str:
        return self.record.get("title", self.method)

    @property
    def benchmark(self) -> str | None:
        return self.record["sets"]["target"]["benchmark"]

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

    def papers_task(self) -> Task | None:
        """Its benchmarks' names, if they are complete copies at the papers' image size."""
        names = []
        for summary in self.record["sets"].values():
            if summary["layout"] == NO_SOURCE:
                names.append(NO_SOURCE)
            elif (
                summary["benchmark"]
                and not summary["differences"]
                and tuple(summary["size"]) == getattr(Params().size, summary["kind"])
            ):
                names.append(summary["benchmark"])
        return (names[0], names[1]) if len(names) == 2 else None


def read_result(folder: Path) -> Result:
    return Result(folder, read_json(folder / "result.json"), pd.read_csv(next(folder.rglob("curves.csv"))))


def task_name(task: Task) -> str:
    return f"{'no source' if task[0] == NO_SOURCE else task[0]} → {task[1]}"


def by_task(results: list[Result]) -> dict[Task, list[Result]]:
    tasks = defaultdict(list)
    for result in results:
        tasks[result.task].append(result)
    return tasks
