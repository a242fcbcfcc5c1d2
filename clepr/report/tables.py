"""Fill the papers' tables. A published figure stands beside a measured one only where data and settings are equal."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from clepr.methods.registry import for_benchmark
from clepr.project.catalogue import SCORES, TABLES, Published, TableSpec, Variant, published_rows, spcl_table
from clepr.report.comparison import Repeats, is_variant, label, repeats
from clepr.report.results import Result, Task, by_task, task_name
from clepr.settings.schema import NO_SOURCE, Params

NOT_RUN = "not run"
HEADINGS = dict(zip(SCORES, ("mAP", "Rank-1", "Rank-5", "Rank-10"), strict=True))
COLUMNS = [
    "Task",
    "Setting",
    *HEADINGS.values(),
    "Seeds",
    *(f"Published {heading}" for heading in HEADINGS.values()),
    *(f"Δ {heading}" for heading in HEADINGS.values()),
    "Best epoch's mAP",
    "Note",
]
Row = dict[str, str]


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    is_measured: bool = True


def all_tables(results: list[Result], params: Params) -> list[Table]:
    groups = repeats(results)
    tables = [_papers_table(spec, groups, params) for spec in TABLES]
    return [_all_runs(groups, params), *tables[:2], _data_sets(results), *tables[2:]]


def _table(name: str, title: str, rows: list[Row], note: str = "") -> Table:
    columns = [column for column in COLUMNS if any(row.get(column) for row in rows)]
    if "Published mAP" in columns:
        note = "Ours are of the last epoch. The code of CLEPR, P2LR, MMT and SpCL reports the best on the test split."
    return Table(name, title, columns, [[row.get(column, "") for column in columns] for row in rows], note)


def _papers_table(spec: TableSpec, groups: list[Repeats], params: Params) -> Table:
    published = [(row, _papers_run(row, groups)) for row in published_rows() if row.table == spec.name]
    shown = [group for _, group in published]

    rows = []
    for task, (first, *_) in by_task([group[0] for group in groups]).items():
        variants = [variant for variant in spec.variants if task[0] != NO_SOURCE or not variant.needs_source]
        found = [(variant, _own_run(variant, task, groups, params)) for variant in variants]
        measured = {id(group): group for _, group in found if group and _scores(group, spec.on_source)}.values()
        if _belongs(spec, first) and len(measured) >= spec.fewest_runs and any(each not in shown for each in measured):
            rows += [_row(task, variant.label, group, spec.on_source) for variant, group in found]
    rows += [_row((row.source, row.target), row.label, group, published=row) for row, group in published]
    is_measured = any(row["mAP"] != NOT_RUN for row in rows)
    if not rows:  # show which runs would fill it
        task = groups[0][0].task
        rows = [_row(task, each.label, _own_run(each, task, groups, params), spec.on_source) for each in spec.variants]
    return replace(_table(spec.name, spec.title, rows), is_measured=is_measured)


def _belongs(spec: TableSpec, result: Result) -> bool:
    """SpCL's three main tables share out the tasks among them. The oracle is no task of its own."""
    source, target = result.task
    own = spcl_table(source != NO_SOURCE, result.record["sets"]["target"]["kind"] == "vehicle")
    is_shared_out = spec.name in ("spcl_adaptation", "spcl_unsupervised", "spcl_vehicles")
    return source != target and (spec.name == own or not is_shared_out)


def _papers_run(row: Published, groups: list[Repeats]) -> Repeats | None:
    if row.variant is None:
        return None
    base = Params().overlay(for_benchmark(Params(), row.variant.method, row.target))
    on_task = (group for group in groups if group[0].papers_task() == (row.source, row.target))
    return next((group for group in on_task if is_variant(group[0], row.variant, base)), None)


def _own_run(variant: Variant, task: Task, groups: list[Repeats], params: Params) -> Repeats | None:
    """At the project's settings, with the epoch's length that the method's paper has for this target."""
    wanted = (task[1], task[1]) if variant.is_oracle else task
    # `init` made the project's settings for one of these, or for own data.
    made_for = {None, *(group[0].benchmark for group in groups)}
    for group in (group for group in groups if group[0].task == wanted and group[0].method == variant.method):
        schedules = (for_benchmark(params, variant.method, group[0].benchmark, each) for each in made_for)
        if any(is_variant(group[0], variant, params.overlay(schedule)) for schedule in schedules):
            return group
    return None


def _scores(group: Repeats, on_source: bool) -> list[dict[str, Any]]:
    each = (result.record["scores"] for result in group)
    return [scores for scores in (s.get("source", {}) if on_source else s for s in each) if "mAP" in scores]


def _spread(values: list[float]) -> str:
    mean = f"{statistics.mean(values):.1f}"
    return f"{mean} ± {statistics.stdev(values):.1f}" if len(values) > 1 else mean


def _row(
    task: Task, setting: str, group: Repeats | None, on_source: bool = False, published: Published | None = None
) -> Row:
    row = {"Task": task_name(task), "Setting": setting, "mAP": "no labels" if group else NOT_RUN}
    scores = _scores(group, on_source) if group else []
    if scores:
        row |= {HEADINGS[name]: _spread([each[name] for each in scores]) for name in SCORES}
        row["Seeds"] = str(len(scores))
    if published:
        row["Note"] = published.note
        for name, value in published.scores.items():
            row[f"Published {HEADINGS[name]}"] = f"{value:.1f}"
            if scores:
                row[f"Δ {HEADINGS[name]}"] = f"{statistics.mean(each[name] for each in scores) - value:+.1f}"
    return row


def _all_runs(groups: list[Repeats], params: Params) -> Table:
    main = groups[0][0]
    rows = []
    if before := main.record["scores"].get("before"):
        scores = {HEADINGS[name]: f"{before[name]:.1f}" for name in SCORES}
        rows.append({"Task": task_name(main.task), "Setting": "Before adaptation", "Seeds": "1"} | scores)
    for group in groups:
        rows.append(_row(group[0].task, label(group[0], params), group) | dict(_best_epoch(group)))
    note = "Last-epoch scores in percent, as mean ± standard deviation over the seeds."
    if any("Best epoch's mAP" in row for row in rows):
        note += " The best epoch is how the papers select: it uses the test split, so it flatters."
    return _table("runs", "All runs", rows, note)


def _best_epoch(group: Repeats) -> Iterator[tuple[str, str]]:
    """Only from curves that score the whole test split."""
    if all(result.curves.mAP.notna().any() and not result.curve_is_sampled for result in group):
        yield "Best epoch's mAP", _spread([max(r.curves.mAP.max(), r.record["scores"]["mAP"]) for r in group])


def _data_sets(results: list[Result]) -> Table:
    sets = {result.settings[role]: summary for result in results for role, summary in result.record["sets"].items()}
    rows = []
    for name, summary in sets.items():
        for split, counts in summary["splits"].items():
            published = ", ".join(
                f"{count:,} {what}" for what, count in (summary["published"] or {}).get(split, {}).items()
            )
            rows.append(
                [name, split, *(f"{count:,}" if count else "not known" for count in counts.values()), published]
            )
    columns = ["Set", "Split", "Images", "Identities", "Cameras", "Published"]
    width = len(columns) if any(row[-1] for row in rows) else len(columns) - 1
    return Table("clepr_3_data_sets", "CLEPR, Table 3: the data sets", columns[:width], [row[:width] for row in rows])
