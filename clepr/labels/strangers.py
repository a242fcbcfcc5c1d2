"""How alike a set's images are, as strangers and as neighbours. It frees the evidence of the network's scale.

Most pairs of a set are strangers, once images that look much the same count as one. *Twins* are near-identical, as a
parked car's frames are. A *distance* is 1 less a cosine, and *nearness* is minus its logarithm.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from clepr.labels.neighbours import highest_products

SAMPLED, PROBED, NEIGHBOURS = 256, 64, 64
# Shares of the strangers' distance. Up to each, two images count as one; at twice that, as two.
CLOSEST, TWINS, ALIKE = 0.01, 0.05, 0.3
TWINS_OF_THRESHOLD = 0.25  # twins are also within this share of the distance at the model's threshold
DUPLICATES_OF_TWINS = 0.3
COPIES = 0.05  # of the widest distance, which is all that is known before the strangers' is
LEAST_DISTANCE = 0.01
USUAL_SPREAD, PRIOR_PAIRS = 0.15, 20  # a small set leans on this spread, as if on so many more pairs
FEWEST = 3.5  # distinct looks; with fewer, nothing shows what a stranger is like
LARGEST_SHARE = 0.1  # no look counts for more of a set's traits, however many frames it has
RANKS = (1, 4, 16)


@dataclass(frozen=True)
class Strangers:
    sample: Tensor  # of the set's rows
    weights: Tensor  # those that are alike share a weight of 1
    distance: float  # between two strangers, on average
    twins_distance: float
    spread: float  # the standard deviation of their nearness
    traits: dict[str, float] = field(default_factory=dict)  # clues that tell one image of each identity from dozens

    @classmethod
    def among(cls, looks: Tensor, cameras: np.ndarray, threshold: float | None = None) -> "Strangers":
        """A model's `threshold` shows that a set holds just one identity, which the set itself cannot."""
        rows: np.ndarray = np.random.default_rng(0).choice(len(looks), min(SAMPLED, len(looks)), replace=False)
        distances = (1 - looks[rows] @ looks[rows].T).clamp(min=0).fill_diagonal_(0)
        pairs = _distinct_pairs((distances <= COPIES * distances.amax(1).median()).float())
        distance, twins_distance = max(float(_mean(distances.flatten(), pairs.flatten())), LEAST_DISTANCE), math.inf
        if threshold is not None:
            twins_distance = TWINS_OF_THRESHOLD * (1 - threshold)
            # Clusters show several identities even so, as on a site where the threshold is too low.
            nearest = distances.sort(1).values[:, :2].amax(1).median()
            if distance < (1 - threshold) / 2 and not nearest < ALIKE * distance - LEAST_DISTANCE:
                distance = (1 - threshold) / ALIKE
        twins_distance = max(min(twins_distance, TWINS * distance), CLOSEST * distance)

        alike = _as_one(distances.clone(), ALIKE * distance)
        pairs, nearness = _distinct_pairs(alike), -distances.clamp(min=CLOSEST * distance).log()
        own = _mean(nearness, pairs)
        squares = (pairs * (nearness - (own[:, None] + own) / 2) ** 2).sum() + PRIOR_PAIRS * USUAL_SPREAD**2
        spread = float(squares / (pairs.sum() + PRIOR_PAIRS)) ** 0.5
        found = cls(looks[rows], 1 / alike.sum(1), distance, twins_distance, spread)
        return replace(found, traits=found._traits(looks, cameras, rows[:PROBED]))

    @property
    def are_too_few(self) -> bool:
        return float(self.weights.sum()) < FEWEST

    def twins(self, cosines: Tensor) -> Tensor:
        """From 1 for near-identical images to 0 for distinct ones."""
        return _as_one(1 - cosines, self.twins_distance)

    def are_duplicates(self, cosines: Tensor) -> Tensor:
        """The closest twins, which no other clue outweighs."""
        return 1 - cosines <= DUPLICATES_OF_TWINS * self.twins_distance

    def scores(self, cosines: Tensor) -> Tensor:
        """By how many spreads two images are nearer than strangers are."""
        return (1 - cosines).div_(self.distance).clamp_(min=CLOSEST).log_().div_(-self.spread)

    def usual_scores(self, looks: Tensor) -> Tensor:
        """Of each of `looks` with a stranger. Some images, such as blurred ones, are like everything."""
        cosines = looks @ self.sample.T
        weights = (1 - _as_one(1 - cosines, ALIKE * self.distance)).mul_(self.weights)
        return (self.scores(cosines) * weights).sum(-1) / (weights.sum(-1) + 1)

    def _traits(self, looks: Tensor, cameras: np.ndarray, probes: np.ndarray) -> dict[str, float]:
        """How far a typical row's neighbours stand out, and whether they are each other's too, as an identity's are."""
        cosines, rows = highest_products(looks[probes], looks, min(NEIGHBOURS + 1, len(looks)))
        # The first is the row itself, and a set that is too small repeats its last.
        places = torch.arange(1, NEIGHBOURS + 1).clamp(max=len(looks) - 1)
        scores, rows = self.scores(cosines[:, places]), rows[:, places]
        first, second = torch.triu_indices(6, 6, 1)
        between = self.scores((looks[rows[:, first]] * looks[rows[:, second]]).sum(2))
        is_across = torch.from_numpy(cameras[rows.numpy()] != cameras[probes, None])
        several_cameras = bool((cameras != cameras[0]).any())
        of_rows = {f"neighbour_{rank}": scores[:, rank - 1] for rank in RANKS} | {
            "neighbour_nearness": scores[:, 0] * self.spread,
            "neighbour_step": (scores[:, :-1] - scores[:, 1:]).amax(1),
            "neighbours_close": between.mean(1) - scores[:, :6].mean(1),
            "neighbour_across": several_cameras * torch.where(is_across, scores, scores[:, -1:]).amax(1),
        }
        weights = (self.weights[:PROBED] * LARGEST_SHARE * len(self.weights)).clamp(max=1)
        is_parked = self.twins(cosines[:, -1]) == 1  # all that it has for neighbours are twins
        weights = torch.where(is_parked, self.weights[:PROBED], weights)
        medians = np.quantile(
            torch.stack(list(of_rows.values()), 1), 0.5, 0, method="inverted_cdf", weights=weights.numpy()
        )
        return dict(zip(of_rows, medians.tolist(), strict=True)) | {
            "neighbours_across": float(is_across[:, :8].float().mean()),
            "several_cameras": float(several_cameras),
            "parked": float(is_parked.float().mean()),
            "few_strangers": float(self.weights.sum()) ** -0.5,
            "size": math.log(len(looks)),
        }


def _as_one(distances: Tensor, within: float) -> Tensor:
    """In place."""
    return distances.div_(-within).add_(2).clamp_(0, 1)


def _distinct_pairs(as_one: Tensor) -> Tensor:
    weights = 1 / as_one.sum(1)
    return weights[:, None] * weights * (1 - as_one)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(-1) / weights.sum(-1).clamp(min=1e-9)
