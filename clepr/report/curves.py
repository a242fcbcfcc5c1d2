"""Curves over the epochs, and the CMC curve."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clepr.labels.travel_times import TravelTimes
from clepr.methods.files import method_files
from clepr.report.comparison import changes, label, repeats
from clepr.report.results import Result, by_task, task_name
from clepr.report.style import BLUE, GREEN, GREY, MARKERS, ORANGE, PINK, RED, SKY, Drawing, panels
from clepr.report.travel_times import travel_times_figure
from clepr.settings.schema import Params

LINE_COLOURS = (RED, BLUE, GREEN, SKY, ORANGE, GREY, PINK, "#000000")
TITLES = {
    "ce": "Cross-entropy",
    "ce_soft": "Soft cross-entropy",
    "contrast": "Contrast loss",
    "loss": "Loss",
    "mAP": "mAP (%)",
    "kept_share": "Share of the images in a cluster and kept",
    "clusters": "Clusters",
    "unclustered": "Images unclustered or not kept",
    "cameras_per_cluster": "Cameras per cluster",
    "stability": "Stability since the last epoch",
    "precision": "Pairwise precision",
    "recall": "Pairwise recall",
}
LABEL_COLUMNS = ["kept_share", "clusters", "unclustered", "cameras_per_cluster", "stability"]
CMC_RANKS = 20
SAMPLED = " The mAP is of a sample of the test identities, so it reads higher than the result."


def line_style(method: str) -> dict[str, str]:
    """The same in every figure of a project."""
    place = list(method_files()).index(method)
    return {"color": LINE_COLOURS[place % len(LINE_COLOURS)], "marker": MARKERS[place % len(MARKERS)]}


def curve_figures(results: list[Result], params: Params) -> Iterator[Drawing | None]:
    yield _cmc(results[0])
    yield travel_times_figure(TravelTimes.from_json(results[0].record.get("travel_times")))
    for task, own in by_task(results).items():
        # One line a method: the main experiment's, or else the run nearest to the method's own settings.
        groups = sorted(repeats(own), key=lambda group: (group[0] is not results[0], len(changes(group[0], params))))
        lines = list({group[0].method: group for group in reversed(groups) if len(group[0].curves)}.values())[::-1]
        teaching = [group for group in lines if "p0" in group[0].settings[group[0].method]]
        sampled = SAMPLED if own[0].curve_is_sampled else ""
        for name, caption, shown, columns in (
            ("losses", f"CLEPR's Figs. 4 to 11.{sampled}", teaching, ["ce", "ce_soft", "contrast", "mAP"]),
            ("training", f"training, for plots only: no epoch is picked by it.{sampled}", lines, ["loss", "mAP"]),
            (
                "labels",
                "the pseudo-labels. Precision and recall need true labels; the rest do not.",
                lines,
                [*LABEL_COLUMNS, "precision", "recall"],
            ),
        ):
            if figure := _over_epochs(shown, columns, params):
                yield Drawing(f"{task[0]}_to_{task[1]}_{name}", f"{task_name(task)}: {caption}", figure)


def _over_epochs(groups: list[list[Result]], columns: list[str], params: Params) -> Figure | None:
    curves = [pd.concat([result.curves for result in group]).groupby("epoch").mean() for group in groups]
    columns = [column for column in columns if any(column in each and each[column].notna().any() for each in curves)]
    if not columns or sum(map(len, curves)) < 2:  # one point is no curve
        return None
    across = 2 if len(columns) in (2, 4) else min(len(columns), 3)
    figure, grid = panels(-(-len(columns) // across), across, 10 / max(across, 2), 3)
    legend: dict[str, Any] = {}
    for axes in grid.flat[len(columns) :]:
        axes.remove()
    for axes, column in zip(grid.flat, columns, strict=False):
        for (first, *others), each in zip(groups, curves, strict=True):
            if column in each and len(values := each[column].dropna()):
                name = label(first, params) + (f" (mean of {len(others) + 1} seeds)" if others else "")
                (legend[name],) = axes.plot(values, markevery=len(values) // 12 + 1, **line_style(first.method))
        is_sample = column == "mAP" and groups[0][0].curve_is_sampled
        _finish(axes, f"{TITLES[column]} on a sample of the test split" if is_sample else TITLES[column], "Epoch")
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=min(len(legend), 6))
    return figure


def _cmc(result: Result) -> Drawing | None:
    if not result.record["cmc"]:
        return None
    figure, ((axes,),) = panels(1, 1, 6, 3.4)
    for key, name, colour, marker in (
        ("after", result.title, BLUE, "o"),
        ("before", "Before adaptation", GREY, "s"),
    ):
        shares = 100 * np.array(result.record["cmc"][key][:CMC_RANKS])
        axes.plot(np.arange(1, CMC_RANKS + 1), shares, color=colour, marker=marker, label=name)
    _finish(axes, "Queries with a true match up to this rank (%)", "Rank")
    axes.set(xticks=[1, 5, 10, 15, 20], ylim=(0, 102))
    axes.legend(loc="best")
    return Drawing("cmc", f"{task_name(result.task)}: the CMC curve of the main experiment.", figure)


def _finish(axes: Any, title: str, across: str) -> None:
    axes.set(title=title, xlabel=across)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid()
