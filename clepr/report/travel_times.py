"""The figure of the learnt travel times, for someone who knows the site to check."""

import math
from typing import Any

import numpy as np
from matplotlib.ticker import NullLocator

from clepr.common.errors import printable
from clepr.labels.travel_times import Route, TravelTimes
from clepr.report.style import BLUE, GREY, Drawing, panels

MOST_ROUTES, COLUMNS = 24, 4
SECONDS_EACH_WAY = 300
CAPTION = (
    "The learnt travel times. For each two cameras: how much more often one identity shows a gap between its two "
    "times than any two images do. A peak should lie at the time that the way takes, plus any difference between the "
    "clocks; a negative gap is the way back. Gaps below 1 count against a match."
)


def travel_times_figure(travel_times: TravelTimes) -> Drawing | None:
    """The routes between two cameras, clearest first where they are many. With one camera, its route to itself."""
    routes = [route for route in travel_times.routes if route.start != route.end] or list(travel_times.routes)
    if not routes:
        return None
    clearest = sorted(routes, key=lambda route: -np.mean(route.log_ratios))[:MOST_ROUTES]
    shown = [route for route in routes if route in clearest]
    columns = min(len(shown), COLUMNS)
    figure, grid = panels(math.ceil(len(shown) / columns), columns, 2.6 if columns > 2 else 4.5, 2)
    for axes in grid.flat[len(shown) :]:
        axes.remove()
    for axes, route in zip(grid.flat, shown, strict=False):
        _draw(axes, route, highest=max(max(each.log_ratios) for each in shown))
    figure.supxlabel("Seconds from the first camera to the second", size="medium")
    figure.supylabel("Times as often", size="medium")
    left_out = f" These are the clearest {len(shown)} of {len(routes)}." if len(shown) < len(routes) else ""
    return Drawing("travel_times", CAPTION + left_out, figure)


def _draw(axes: Any, route: Route, highest: float) -> None:
    commonest = _commonest_gap(route)
    # Around 0, so that the way back shows too, unless the clocks differ by much.
    middle = 0 if abs(commonest) < 0.8 * SECONDS_EACH_WAY else commonest
    left, right = middle - SECONDS_EACH_WAY, middle + SECONDS_EACH_WAY
    edges = np.clip([left, *route.edges, right], left, right)
    axes.stairs(np.exp(route.log_ratios), edges, baseline=1, fill=True, color=BLUE)
    axes.axhline(1, color=GREY, linewidth=0.8)
    axes.set(yscale="log", xlim=(left, right), ylim=(0.05, 1.5 * math.exp(highest)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())
    axes.locator_params(axis="x", nbins=4)
    cameras = " → ".join(printable(name) or "camera" for name in (route.start, route.end))
    axes.set_title(f"{cameras}: mostly {round(commonest):,} s")


def _commonest_gap(route: Route) -> float:
    """The bins hold equally many matches, so it lies where a tenth of them are narrowest."""
    edges, count = np.array(route.edges), max(len(route.edges) // 10, 1)
    first = np.argmin(edges[count:] - edges[:-count])
    return (edges[first] + edges[first + count]) / 2
