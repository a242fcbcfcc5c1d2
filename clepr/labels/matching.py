"""A query's best matches in a gallery, each with the probability that it shows the same one."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from clepr.common.threads import blocks
from clepr.labels.clues import CROWD, Rows, clues
from clepr.labels.evidence import Evidence
from clepr.labels.neighbours import highest_products
from clepr.labels.pooling import camera_numbers, pooled, track_numbers
from clepr.labels.probability import MOST_WITH_TOO_FEW, Calibration, Clues, log_odds
from clepr.labels.strangers import Strangers

QUERIES_PER_SEARCH, PAIRS_PER_BLOCK = 256, 2**18
COPY_COSINE = 1 - 1e-5  # of one picture with itself
DUPLICATES_ODDS = 3.0  # the least, as a logarithm


class Matches(NamedTuple):
    """Each is (queries, matches), best first by the evidence."""

    rows: np.ndarray  # of the gallery; -1 pads
    similarities: np.ndarray
    probabilities: np.ndarray


class Matcher:
    """A gallery, with all that is worked out once for it. No query changes it."""

    def __init__(self, images: Evidence, threshold: float | None = None) -> None:
        self.images = images
        self.pass_of = track_numbers(images.sightings)
        self.passes = pooled(images, self.pass_of)
        self.strangers = Strangers.among(self.passes.looks, self.passes.sightings.cameras, threshold)

    def matches(
        self,
        queries: Evidence,
        top: int,
        own_tracks: np.ndarray | None = None,
        with_own_track: bool = False,
        calibration: Calibration | None = None,
    ) -> Matches:
        """`own_tracks` has each query's track by its number in the gallery, or -1. The search is exact.

        Times count if the queries have travel times, which must then be the gallery's.
        """
        shift, parts = calibration.shift if calibration else 0, []
        for rows, found in self.clues(queries, top, own_tracks, with_own_track):
            odds = log_odds("search", found)
            odds = torch.where(self.strangers.are_duplicates(found["cosine"]), odds.clamp(min=DUPLICATES_ODDS), odds)
            probabilities = torch.sigmoid(odds + shift)
            if self.strangers.are_too_few:
                probabilities.clamp_(max=MOST_WITH_TOO_FEW)
            probabilities[found["is_stranger"]] = 0
            probabilities[found["cosine"] >= COPY_COSINE] = 1
            parts.append((rows, found["cosine"].clamp(-1, 1).numpy(), probabilities.numpy()))
        return Matches(*map(np.concatenate, zip(*parts, strict=True)))

    def clues(
        self, queries: Evidence, top: int, own_tracks: np.ndarray | None = None, with_own_track: bool = False
    ) -> Iterator[tuple[np.ndarray, Clues]]:
        """For a few queries at a time, the rows of their matches and the clues."""
        own_tracks = np.full(len(queries), -1) if own_tracks is None else own_tracks
        top = min(top, len(self.images))
        for block in blocks(len(queries), QUERIES_PER_SEARCH):
            asked, tracks = _part(queries, block), own_tracks[block]
            is_one_search = len(self.passes) == len(self.images) and not with_own_track
            crowd = _best(self.passes, asked, max(CROWD, top) if is_one_search else CROWD, tracks)
            rows = crowd if is_one_search else _best(self.images, asked, top, None if with_own_track else tracks)
            for part in blocks(len(asked), PAIRS_PER_BLOCK // (CROWD * max(top, 32))):
                found = rows[part, :top]
                yield found, self._clues(_part(asked, part), tracks[part], found, crowd[part, :CROWD])

    def _clues(self, queries: Evidence, tracks: np.ndarray, rows: np.ndarray, crowd: np.ndarray) -> Clues:
        cameras = camera_numbers(queries.sightings, self.images.sightings)

        def described(among: Evidence, places: np.ndarray, passes: np.ndarray) -> Rows:
            seen, asked = among.sightings[places], queries.sightings[np.arange(len(queries))[:, None]]
            by_times = np.zeros(places.shape, np.float32)
            if queries.travel_times:
                by_times = queries.travel_times.weight * queries.travel_times.log_ratios(asked, seen)
            if self.passes.spans is not None:  # the query's camera was following another track at that moment
                begins, ends = self.passes.spans[passes].transpose(2, 0, 1)
                is_busy = (begins <= asked.times) & (asked.times <= ends) & (seen.tracks != tracks[:, None])
                is_there = seen.cameras == cameras.clip(0)[:, None]
                is_comparable = bool(seen.camera_names) == bool(asked.camera_names)
                by_times[is_busy & is_there & is_comparable & (asked.tracks >= 0)] = -np.inf
            by_times[places < 0] = -np.inf
            return Rows(among.looks[places], torch.from_numpy(seen.cameras), torch.from_numpy(by_times))

        matches, near = described(self.images, rows, self.pass_of[rows]), described(self.passes, crowd, crowd)
        found = clues(queries.looks, torch.from_numpy(cameras), matches, near, self.strangers, len(self.passes))
        cosines = _products(matches.looks, queries.looks)
        by_track = _products(self.passes.looks[self.pass_of[rows]], queries.looks)
        return found | {
            "gain_by_track": self.strangers.scores(by_track) - self.strangers.scores(cosines),
            "cosine": cosines,
            "is_stranger": matches.by_times.isinf(),
        }


def _products(rows: Tensor, queries: Tensor) -> Tensor:
    return (rows @ queries[..., None])[..., 0]


def _part(images: Evidence, rows: slice) -> Evidence:
    return Evidence(images.looks[rows], images.sightings[rows], images.travel_times)


def _best(among: Evidence, queries: Evidence, count: int, own_tracks: np.ndarray | None) -> np.ndarray:
    """The rows with the most evidence, other than those of each query's own track; -1 pads."""
    excluded: Callable[[slice], Tensor] | None = None
    if own_tracks is not None and (own_tracks >= 0).any():
        own = np.where(own_tracks < 0, -2, own_tracks)[:, None]  # -1 is also that of the gallery's untracked rows

        def excluded(block: slice) -> Tensor:
            return torch.from_numpy(own[block] == among.sightings.tracks)

    count = min(count, len(among))
    if queries.travel_times:
        scores, rows = among.best_matches(queries, count, excluded)
    else:
        scores, rows = highest_products(queries.looks, among.looks, count, excluded)
    return rows.masked_fill_(scores.isinf(), -1).numpy()
