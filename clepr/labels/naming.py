"""Which of some known identities a query shows, and how probable that is."""

from collections.abc import Iterator

import numpy as np
import torch

from clepr.common.threads import blocks
from clepr.labels.clues import CROWD, Rows, clues
from clepr.labels.evidence import Evidence
from clepr.labels.matching import COPY_COSINE
from clepr.labels.pooling import camera_numbers, mean_looks, only_cameras, pooled, track_numbers
from clepr.labels.probability import MOST_WITH_TOO_FEW, Clues, log_odds
from clepr.labels.strangers import Strangers

CANDIDATES = 4
SCORES_PER_BLOCK, MOST_QUERIES = 2**22, 64


class Namer:
    """Known identities, each with the mean looks of its passes, so that a long track counts once."""

    def __init__(self, images: Evidence, identities: np.ndarray, threshold: float | None = None) -> None:
        """`identities` are numbered from 0, with no gaps."""
        pass_of = track_numbers(images.sightings, apart=identities)
        self.passes = pooled(images, pass_of)
        owners = identities[np.unique(pass_of, return_index=True)[1]]
        self.owners, self.sizes = torch.from_numpy(owners), torch.from_numpy(np.bincount(owners))
        self.looks = mean_looks(self.passes.looks, owners)
        self.cameras = torch.from_numpy(only_cameras(self.passes.sightings.cameras, owners))
        self.strangers = Strangers.among(self.passes.looks, self.passes.sightings.cameras, threshold)
        self.threshold = 1 if threshold is None else threshold

    def name(self, queries: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Each query's most probable identity, and its probability. The frames of a track get one answer."""
        pass_of, names, probabilities = track_numbers(queries.sightings), [], []
        for candidates, found in self.clues(pooled(queries, pass_of)):
            odds = log_odds("identify", found).exp()
            # At most one of them is right.
            each = torch.minimum(odds / (1 + odds), odds / odds.sum(1, True))
            if self.strangers.are_too_few:  # then the model's threshold must agree
                each = torch.where(found["nearest_cosine"] >= self.threshold, each, each * MOST_WITH_TOO_FEW)
            is_copy = found["nearest_cosine"] >= COPY_COSINE
            best, places = torch.where(is_copy, 1 / is_copy.sum(1, True), each * ~is_copy.any(1, True)).max(1)
            names.append(candidates.gather(1, places[:, None])[:, 0])
            probabilities.append(best)
        return torch.cat(names).numpy()[pass_of], torch.cat(probabilities).numpy()[pass_of]

    def clues(self, queries: Evidence) -> Iterator[tuple[torch.Tensor, Clues]]:
        """For a few queries at a time, their best identities and the clues."""
        cameras = torch.from_numpy(camera_numbers(queries.sightings, self.passes.sightings))
        for block in blocks(len(queries), min(SCORES_PER_BLOCK // len(self.passes), MOST_QUERIES)):
            looks = queries.looks[block]
            cosines, of_passes = looks @ self.looks.T, looks @ self.passes.looks.T
            nearest, by_times = self._highest(of_passes), torch.zeros_like(cosines)
            if queries.travel_times:
                by_times = self._highest(torch.from_numpy(self.passes.beyond_looks_for(queries.sightings[block])))
            # The mean may be far from an image of someone who is known in other clothes too.
            ranked = (torch.maximum(cosines, nearest) + by_times).topk(min(CROWD, len(self.looks))).indices
            crowd = Rows(self.looks[ranked], self.cameras[ranked], by_times.gather(1, ranked))
            candidates, matches = ranked[:, :CANDIDATES], Rows(*(each[:, :CANDIDATES] for each in crowd))
            found = clues(looks, cameras[block], matches, crowd, self.strangers, len(self.looks))
            own, scores = nearest.gather(1, candidates), self.strangers.scores
            first, second = torch.cat([nearest, cosines.amin(1, True)], 1).topk(2).values[..., None].unbind(1)
            yield (
                candidates,
                found
                | {
                    "gain_by_nearest": scores(own) - scores(cosines.gather(1, candidates)),
                    "lead_by_nearest": scores(own) - scores(torch.where(own == first, second, first)),
                    "few_passes": self.sizes[candidates] ** -0.5,
                    "few_identities": torch.full_like(own, len(self.looks) ** -0.5),
                    "nearest_cosine": own,
                },
            )

    def _highest(self, of_passes: torch.Tensor) -> torch.Tensor:
        """From (queries, passes) to (queries, identities)."""
        empty = of_passes.new_empty(len(of_passes), len(self.looks))
        return empty.scatter_reduce_(1, self.owners.expand_as(of_passes), of_passes, "amax", include_self=False)
