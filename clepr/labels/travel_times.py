"""How long the way between two cameras takes, learnt with no labels. See docs/tracks-and-times.md.

A *gap* is the time of one image less that of another. Gaps that are more common among pairs that look alike than
among all pairs are those of one identity on its way from camera to camera.
"""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from clepr.data.sightings import Sightings

MOST_BINS = 100
LEAST_RATIO = 0.1  # no gap rules a match out, because anyone may come back at any time
PRIOR_MATCHES = 0.1  # added to what chance gives a bin, so that a narrow one cannot count without bound
FEWEST_MATCHES = 20
SAMPLED_TIMES = 512
STRETCHES = 16  # of the footage; a route is fitted to every other one, and tried on the rest
LEAST_GAIN, STANDARD_ERRORS = 0.04, 6  # what it must show there. Matches are not independent, hence so many errors
LONGEST_GAP = 1e8  # seconds; three years


@dataclass(frozen=True)
class Route:
    """From the camera `start` to `end`, which may be the same one. The way back has the negative gaps."""

    start: str
    end: str
    edges: list[float]  # of the bins of gaps, in seconds. The gaps hold any difference between the two clocks
    log_ratios: list[float]  # how much more common each bin is for one identity; the first and last have no outer edge


@dataclass(frozen=True)
class TravelTimes:
    """The routes on which times say something. With none it is false."""

    routes: tuple[Route, ...] = ()
    weight: float = 0.0  # the cosine that a gap is worth if it is e times as common for one identity as for any two

    def __bool__(self) -> bool:
        return bool(self.routes)

    def to_json(self) -> dict[str, Any] | None:
        return asdict(self) if self else None

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> "TravelTimes":
        return cls(tuple(Route(**route) for route in stored["routes"]), stored["weight"]) if stored else cls()

    def besides(self, earlier: "TravelTimes") -> "TravelTimes":
        """These routes, and the earlier ones between any other cameras."""
        routes = {(route.start, route.end): route for route in (*earlier.routes, *self.routes)}
        return TravelTimes(tuple(routes[key] for key in sorted(routes)), self.weight or earlier.weight)

    def apply_to(self, first: Sightings, second: Sightings) -> bool:
        """Whether any route leads from a timed image of the one set to a timed image of the other."""
        starts, ends = (set(_camera_names(side)[side.cameras[np.isfinite(side.times)]]) for side in (first, second))
        return any(
            (route.start in starts and route.end in ends) or (route.end in starts and route.start in ends)
            for route in self.routes
        )

    def log_ratios(self, first: Sightings, second: Sightings) -> np.ndarray:
        """For pairs of images, whose arrays broadcast. It is 0 where a time, a camera or the route is unknown."""
        names, origins, edges, table = self._on_one_axis
        starts, ends = (names.get_indexer(_camera_names(side))[side.cameras] for side in (first, second))
        places = origins[starts, ends] + (second.times - first.times).clip(-LONGEST_GAP, LONGEST_GAP)
        return table[np.searchsorted(edges, places)]

    @cached_property
    def _on_one_axis(self) -> tuple[pd.Index, np.ndarray, np.ndarray, np.ndarray]:
        """Each direction of each route gets its own stretch of one axis, so that one search serves all of them.

        What is unknown is NaN, which sorts past the last edge, where the table holds 0.
        """
        names = pd.Index(sorted({name for route in self.routes for name in (route.start, route.end)}))
        origins = np.full((len(names) + 1, len(names) + 1), np.nan)  # the last row and column are camera -1's
        edges: list[float] = []
        table: list[float] = []
        for number, route in enumerate(self.routes):
            start, end = names.get_indexer([route.start, route.end])
            for step, cameras in ((1, (start, end)), (-1, (end, start))):
                origins[cameras] = origin = (8 * number - 2 * step) * LONGEST_GAP
                edges.extend(origin + step * np.clip(route.edges, -LONGEST_GAP, LONGEST_GAP)[::step])
                edges.append(origin + 2 * LONGEST_GAP)
                table.extend(route.log_ratios[::step])
        return names, origins, np.array(edges), np.array([*table, 0], np.float32)


def learn_routes(sightings: Sightings, matches: np.ndarray) -> tuple[Route, ...]:
    """`matches` is (pairs, 2): rows that look alike. They must have been found without times, and many may be wrong."""
    cameras, times, names = sightings.cameras, sightings.times, _camera_names(sightings)
    is_timed = np.isfinite(times)
    matches = np.unique(np.sort(matches[is_timed[matches].all(1)], axis=1), axis=0)
    start_names, end_names = names[cameras[matches.T]]
    matches = np.where((start_names > end_names)[:, None], matches[:, ::-1], matches)
    clocks = [np.sort(times[is_timed & (cameras == camera)]) for camera in range(len(names))]
    routes = []
    for (start, end), rows in pd.DataFrame(cameras[matches]).groupby([0, 1]).indices.items():
        departures, arrivals = times[matches[rows]].T
        gaps = (arrivals - departures)[np.argsort(departures, kind="stable")]
        pairs = _AllPairs(clocks[start], clocks[end], is_one_camera=start == end)
        if len(gaps) >= FEWEST_MATCHES and _foretell_each_other(gaps, pairs):
            edges, ratios = _histogram(gaps, pairs)
            routes.append(Route(names[start], names[end], edges.tolist(), np.log(ratios).round(2).tolist()))
    return tuple(sorted(routes, key=lambda route: (route.start, route.end)))


@dataclass(frozen=True)
class _AllPairs:
    """Every pair of one image from each of two cameras. Their gaps show what rush hours and nights alone give."""

    departures: np.ndarray  # the first camera's times, sorted
    arrivals: np.ndarray
    is_one_camera: bool

    def shares(self, edges: np.ndarray) -> np.ndarray:
        """Of the pairs in each bin, which are counted without being listed."""
        sample = self.departures[:: math.ceil(len(self.departures) / SAMPLED_TIMES)]
        below = np.searchsorted(self.arrivals, edges[:, None] + sample).sum(1)
        counts = np.diff(below, prepend=0, append=len(sample) * len(self.arrivals))
        if self.is_one_camera:
            counts[np.searchsorted(edges, 0)] -= len(sample)  # an image is no pair with itself
        return counts / counts.sum()


def _histogram(gaps: np.ndarray, pairs: _AllPairs) -> tuple[np.ndarray, np.ndarray]:
    """Edges and ratios. Each bin holds as many gaps as the next, so bins are narrow wherever the travel times lie."""
    bins = min(round(2 * math.sqrt(len(gaps))), len(gaps) // 5, MOST_BINS)
    gaps = np.sort(np.concatenate([gaps, -gaps]) if pairs.is_one_camera else gaps).round(2)
    # Edges lie halfway between two gaps, since a clock that counts whole seconds gives many equal ones.
    distinct = np.unique(gaps)
    between = np.concatenate([[distinct[0] - 0.5], (distinct[:-1] + distinct[1:]) / 2, [distinct[-1] + 0.5]])
    firsts = np.searchsorted(distinct, gaps[np.arange(bins) * len(gaps) // bins])
    edges = np.unique(between[[*firsts, -1]]) + 0.001  # off the grid on which any gap can lie
    found = np.bincount(np.searchsorted(edges, gaps), minlength=len(edges) + 1)
    ratios = found / (pairs.shares(edges) * len(gaps) + PRIOR_MATCHES)
    return edges.round(3), LEAST_RATIO + (1 - LEAST_RATIO) * ratios


def _foretell_each_other(gaps: np.ndarray, pairs: _AllPairs) -> bool:
    """Whether each half of the gaps, which are in the order of the footage, foretells the other better than chance."""
    is_even = np.arange(len(gaps)) * STRETCHES // len(gaps) % 2 == 0
    gain, variance = 0.0, 0.0
    for is_fitted in (is_even, ~is_even):
        edges, ratios = _histogram(gaps[is_fitted], pairs)
        credits, chances = np.log1p(ratios), pairs.shares(edges)
        credits -= credits @ chances
        gain += credits[np.searchsorted(edges, gaps[~is_fitted])].sum()
        variance += (~is_fitted).sum() * credits**2 @ chances
    return gain > max(LEAST_GAIN * len(gaps), STANDARD_ERRORS * math.sqrt(variance))


def _camera_names(sightings: Sightings) -> np.ndarray:
    """By number. Images of no known camera count as those of one, whose name is empty."""
    return np.array(sightings.camera_names or [""], dtype=object)
