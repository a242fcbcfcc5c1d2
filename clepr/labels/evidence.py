"""The evidence that two images show the same one, from looks, cameras, tracks and times.

It is on the scale of the cosine between their embeddings, and is that cosine where nothing else is known.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from clepr.common.threads import blocks
from clepr.data.sightings import Sightings
from clepr.labels.neighbours import highest_products, nearest, pair_similarities, products, top
from clepr.labels.timetable import Timetable
from clepr.labels.travel_times import TravelTimes, learn_routes

CANDIDATES = 100  # the nearest by looks, which times may put in another order
MATCHES_WITHIN, MATCHES_ACROSS = 2, 4  # each row's nearest in its camera and in others, to learn travel times from
PAIRS_PER_BLOCK = 2**20


@dataclass(frozen=True)
class Evidence:
    """A set of images, or of passes with one row each, and all that can tell whether two rows show the same one."""

    looks: Tensor  # unit vectors
    sightings: Sightings
    travel_times: TravelTimes = field(default_factory=TravelTimes)
    spans: np.ndarray | None = None  # (rows, 2): when each row's track began and ended; NaN where not known

    @classmethod
    def of_looks(cls, looks: Tensor) -> "Evidence":
        return cls(looks, Sightings.of_cameras(np.zeros(len(looks), np.int64)))

    def __len__(self) -> int:
        return len(self.looks)

    def learning_travel_times(self, weight: float) -> "Evidence":
        """With the travel times that the rows which look most alike suggest."""
        if np.isnan(self.sightings.times).all():
            return self
        by_looks, matches = Evidence(self.looks, self.sightings), []
        for own, others in self.by_camera():
            for found in by_looks.nearest_others(own, MATCHES_WITHIN), by_looks.nearest(own, others, MATCHES_ACROSS):
                matches.append(np.stack([own.repeat(found.shape[1]), found.ravel()], 1))
        pairs = np.concatenate(matches)
        routes = learn_routes(self.sightings, pairs[pairs[:, 1] >= 0])
        return replace(self, travel_times=TravelTimes(routes, weight))

    def by_camera(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each camera, its rows and all the others."""
        cameras = self.sightings.cameras
        return [(np.flatnonzero(cameras == own), np.flatnonzero(cameras != own)) for own in np.unique(cameras)]

    def nearest(self, rows: np.ndarray, among: np.ndarray, k: int) -> np.ndarray:
        """(rows, at most k): for each of `rows`, those of `among` with the most evidence, best first; -1 pads."""
        if not len(among):
            return np.empty((len(rows), 0), np.int64)
        places = nearest(self.looks[rows], self.looks[among], max(k, CANDIDATES) if self.travel_times else k)
        found = np.where(places < 0, -1, among[places])
        if not self.travel_times:
            return found
        return np.take_along_axis(found, np.argsort(-self.of_pairs(rows, found), axis=1, kind="stable")[:, :k], 1)

    def nearest_others(self, rows: np.ndarray, k: int) -> np.ndarray:
        """`nearest` among the `rows` themselves, without the row that asks."""
        found = self.nearest(rows, rows, k + 1)
        itself_last = np.argsort(found == rows[:, None], axis=1, kind="stable")
        return np.take_along_axis(found, itself_last[:, :-1], 1)

    def of_pairs(self, rows: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """Between each of `rows` and each of its (rows, k) distinct `partners`; -inf for partner -1."""
        is_found = partners >= 0
        firsts, seconds = rows.repeat(is_found.sum(1)), partners[is_found]
        pairs = sparse.csr_matrix((np.arange(len(firsts)), (firsts, seconds)), (len(self), len(self)))
        scores = np.full(partners.shape, -np.inf, np.float32)
        scores.flat[np.flatnonzero(is_found)[pairs.data]] = self.of_entries(pairs)
        return scores

    def of_entries(self, pairs: sparse.csr_matrix) -> np.ndarray:
        """Between the row and the column of each entry of `pairs`, whose indices are sorted."""
        rows = np.arange(len(self)).repeat(np.diff(pairs.indptr))
        return pair_similarities(self.looks, pairs) + self.beyond_looks(rows[:, None], pairs.indices[:, None])

    def beyond_looks(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """What times add for pairs of groups of rows, each (pairs, members); -inf if they are known strangers."""
        added = np.zeros(len(first), np.float32)
        for block in blocks(len(first), PAIRS_PER_BLOCK // (first.shape[1] * second.shape[1])):
            rows, columns = first[block, :, None], second[block, None, :]
            if self.travel_times:
                ratios = np.exp(self.travel_times.log_ratios(self.sightings[rows], self.sightings[columns]))
                added[block] = self.travel_times.weight * np.log(ratios.mean((1, 2)))
            if self.spans is not None:
                added[block][self.are_strangers(rows, columns).any((1, 2))] = -np.inf
        return added

    def are_strangers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Two tracks that one camera followed at the same time."""
        assert self.spans is not None
        first, second, (begins, ends) = self.sightings[rows], self.sightings[columns], self.spans.T
        overlap = (begins[rows] < ends[columns]) & (begins[columns] < ends[rows])
        return overlap & (first.cameras == second.cameras) & (first.tracks != second.tracks)

    def beyond_looks_for(self, queries: Sightings) -> np.ndarray:
        """(queries, rows): what times add between images of another set and every row. Ask for a few at a time."""
        log_ratios = np.stack([self._timetable.log_ratios(queries[row : row + 1]) for row in range(len(queries))])
        return np.multiply(log_ratios, self.travel_times.weight, out=log_ratios)

    @cached_property
    def _timetable(self) -> Timetable:
        return Timetable(self.sightings, self.travel_times)

    def best_matches(
        self, queries: "Evidence", k: int, excluded: Callable[[slice], Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """`highest_products` of another set's rows with these, by all the evidence. The search is exact."""
        if not self.travel_times:
            return highest_products(queries.looks, self.looks, k, excluded)
        best = []
        for block in blocks(len(queries), max(PAIRS_PER_BLOCK // len(self), 16)):
            scores = products(queries.looks[block], self.looks)
            scores += torch.from_numpy(self.beyond_looks_for(queries.sightings[block])).to(scores.device)
            best.append(top(scores.masked_fill_(excluded(block), -torch.inf) if excluded else scores, k))
        return torch.cat([values for values, _ in best]), torch.cat([rows for _, rows in best])
