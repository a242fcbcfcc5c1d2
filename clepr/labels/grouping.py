"""Sort images into whole identities, with no count of them. See docs/answers.md."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from clepr.common.hardware import best_device
from clepr.common.threads import blocks
from clepr.labels.clues import CROWD, NO_CAMERA, Rows, clues
from clepr.labels.evidence import Evidence
from clepr.labels.faiss_work import in_own_process, nearest_by_index
from clepr.labels.linkage import average_linkage
from clepr.labels.linking import without_known_strangers
from clepr.labels.neighbours import highest_products, itself_first
from clepr.labels.partitions import some_members
from clepr.labels.pooling import mean_looks, only_cameras, pooled, track_numbers
from clepr.labels.probability import Clues, log_odds
from clepr.labels.strangers import Strangers

ROUNDS = 3  # the first joins passes, and the others join the groups that it made
FIRST_LEAST, FIRST_LENIENCY, LATER_LEAST = 0.5, 0.2, 0.6  # see `average_linkage`
FIRST_SHARE = 0.4  # of the best candidate's score, which the first round asks of the others
# A later round asks for one of these: fewer than about a dozen unlike rivals that are as near, or means that are
# within about a fifth of the strangers' distance.
LATER_LEAD, LATER_NEARNESS = -3.0, 1.5
CANDIDATES = 24  # of each group, which it may be joined to in one round
TIMED_MEMBERS = 5  # of each group, whose times are compared
GROUPS_PER_BLOCK = 64
# Up to here an exact search costs less than the clues, so the time makes no jump where an index takes over.
MOST_EXACT, PROBES = 50_000, 48
STRANGERS_LINK = -1e6  # no mean of links outweighs it


def whole_identities(images: Evidence, threshold: float | None = None) -> np.ndarray:
    """Each image's group, numbered with no gaps. A track stays whole."""
    pass_of = track_numbers(images.sightings)
    passes = pooled(images, pass_of)
    groups = np.arange(len(passes))
    if Strangers.among(passes.looks, passes.sightings.cameras, threshold).traits["parked"] and groups.max():
        # A parked car's frames would fill the crowds of others, and hide their rivals.
        groups = Round(passes, groups, threshold, is_first=True).joined(only_duplicates=True)
    for number in range(ROUNDS):
        before = groups.max()
        groups = Round(passes, groups, threshold, is_first=number == 0).joined() if before else groups
        if groups.max() == before:
            break
    return without_known_strangers(passes, groups)[pass_of]


class Round:
    """The groups so far, each of which is judged as one row with the mean looks of its passes."""

    def __init__(self, passes: Evidence, groups: np.ndarray, threshold: float | None, is_first: bool) -> None:
        self.passes, self.groups, self.threshold, self.is_first = passes, groups, threshold, is_first
        self.looks, self.sizes = mean_looks(passes.looks, groups), np.bincount(groups)
        cameras = passes.sightings.cameras
        self.seen = sparse.csr_array((np.ones(len(groups), bool), (groups, cameras)))
        self.has_cameras = len(np.unique(cameras)) > 1
        self.cameras = torch.from_numpy(only_cameras(cameras, groups) if self.has_cameras else 0 * self.sizes)
        self.strangers = Strangers.among(self.looks, self.cameras.numpy(), threshold)
        self.members = some_members(groups, TIMED_MEMBERS)

    def joined(self, only_duplicates: bool = False) -> np.ndarray:
        """Each pass's group after this round."""
        count = len(self.looks)
        parts = [(candidates, *self._judged(found)) for candidates, found in self.clues()]
        candidates, probabilities, are_duplicates = map(np.concatenate, zip(*parts, strict=True))
        own = np.arange(count)[:, None].repeat(candidates.shape[1], 1)

        def both_ways(values: np.ndarray, is_kept: np.ndarray) -> sparse.csr_array:
            one_way = sparse.csr_array((values[is_kept], (own[is_kept], candidates[is_kept])), (count, count))
            return one_way + one_way.T

        is_found = candidates >= 0
        links = both_ways(probabilities, is_found).multiply(both_ways(np.ones_like(probabilities), is_found).power(-1))
        runs = connected_components(both_ways(are_duplicates, are_duplicates & is_found), directed=False)[1]
        if only_duplicates:
            return runs[self.groups]
        least, leniency = (FIRST_LEAST, FIRST_LENIENCY) if self.is_first else (LATER_LEAST, 0)
        return average_linkage(links.tocsr(), runs, least, leniency)[self.groups]

    def _judged(self, found: Clues) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities, and which pairs are duplicates."""
        if not self.strangers.are_too_few:
            probabilities = log_odds("group" if self.is_first else "regroup", found).sigmoid()
            if self.is_first:  # tight clusters are joined in a later round, where each counts once
                scores = found["score"] + found["times"]
                probabilities *= scores >= FIRST_SHARE * scores.amax(1, True)
            else:  # a mean brings out what a group shares with a whole kind, such as the grey of the night
                probabilities *= (found["lead_over_unlike_wide"] > LATER_LEAD) | (found["nearness"] > LATER_NEARNESS)
        else:  # only the model knows what a stranger looks like
            probabilities = (found["cosine"] >= (1 if self.threshold is None else self.threshold)).float()
        are_duplicates = self.strangers.are_duplicates(found["cosine"]) & ~found["is_stranger"]
        return probabilities.masked_fill(found["is_stranger"], STRANGERS_LINK).numpy(), are_duplicates.numpy()

    def clues(self) -> Iterator[tuple[np.ndarray, Clues]]:
        """For a few groups at a time, their candidates, with -1 for none, and the clues."""
        crowds = _nearest_others(self.looks, min(CROWD, len(self.looks) - 1))
        for block in blocks(len(self.looks), GROUPS_PER_BLOCK):
            own, crowd, looks = np.arange(block.start, block.stop), crowds[block], self.looks[block]
            by_times = np.zeros(crowd.shape, np.float32)
            if self.passes.travel_times or self.passes.spans is not None:
                pairs = self.members[own.repeat(crowd.shape[1])], self.members[crowd.ravel()]
                by_times = self.passes.beyond_looks(*pairs).reshape(crowd.shape)
            by_times[crowd < 0] = -np.inf
            near = Rows(self.looks[crowd], self.cameras[crowd], torch.from_numpy(by_times))
            cosines = (near.looks @ looks[..., None])[..., 0]
            # A known stranger stays a candidate, so that it can veto. Twins do whatever their times.
            evidence = cosines + near.by_times.nan_to_num(neginf=0) + self.strangers.twins(cosines)
            best = evidence.topk(min(CANDIDATES, crowd.shape[1])).indices.numpy()
            places: tuple[np.ndarray, np.ndarray] = np.arange(len(own))[:, None], best
            matches, candidates = Rows(*(each[places] for each in near)), crowd[places]
            cameras = self.cameras[block] if self.has_cameras else torch.full((len(own),), NO_CAMERA)
            found = clues(looks, cameras, matches, near, self.strangers, len(self.looks) - 1)
            found |= {"cosine": cosines[places], "is_stranger": matches.by_times.isinf()}
            yield candidates, found | self._extents(own, candidates)

    def _extents(self, own: np.ndarray, candidates: np.ndarray) -> Clues:
        """A mean of many passes is sharper than one, and one identity's parts are mostly in different cameras."""
        seen = self.seen[own].toarray()[:, None]
        others = self.seen[candidates.ravel()].toarray().reshape(*candidates.shape, -1)
        extents = {
            "few_own_passes": np.broadcast_to(self.sizes[own, None] ** -0.5, candidates.shape),
            "few_passes": self.sizes[candidates] ** -0.5,
            "shared_cameras": self.has_cameras * (seen & others).sum(2) / (seen | others).sum(2),
            "joined_so_far": np.full(candidates.shape, 1 - len(self.sizes) / len(self.groups)),
        }
        return {name: torch.tensor(values, dtype=torch.float32) for name, values in extents.items()}


def _nearest_others(looks: Tensor, count: int) -> np.ndarray:
    device = best_device()
    if len(looks) > MOST_EXACT and device.type == "cpu":
        found = in_own_process(nearest_by_index, looks.numpy(), looks.numpy(), count + 1, PROBES)
    else:
        looks = looks.to(device)
        found = highest_products(looks, looks, count + 1)[1].cpu().numpy()
    return itself_first(found)[:, 1:]
