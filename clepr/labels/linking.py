"""Join what one camera saw to what others saw of the same identity.

Both ways join groups that are each other's best match, after CSLS (Conneau et al. 2018) has marked down the groups
that are near to many.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from clepr.labels.evidence import Evidence
from clepr.labels.neighbours import highest_products, neighbours
from clepr.labels.partitions import renumbered, some_members
from clepr.labels.pooling import mean_looks

CANDIDATES = 10
FEWEST_LINKS = 16  # a batch's worth of labels, however small the set
MERGING_ROUNDS = 12
LAST_ROUNDS_SHARE = 1e-3  # of the groups; a round that merges fewer is the last, as each costs a whole search
RIVALS = 20  # a match is measured against this many of a group's nearest
TIMED_CANDIDATES = 60  # the nearest by looks, among which times choose those rivals
TIMED_MEMBERS = 6  # of each group, whose times are compared
LEAST_LEAD, REPEAT_LEAD, SAME_CAMERA_LEAD = 2.5, 5.0, 7.0  # in units of `stranger_spread`


def linked(features: Tensor, groups: np.ndarray, cameras: np.ndarray, share: float) -> np.ndarray:
    """Merge pairs of groups that share no camera and are each other's best match, if one has a single camera.

    Only the surest `share` of those pairs is merged. Every image must be in a group.
    """
    centres, seen = mean_looks(features, groups), _seen_by(groups, cameras)
    on_device = torch.from_numpy(seen).to(features.device)
    count = min(CANDIDATES, len(centres))
    similarities, candidates = highest_products(
        centres, centres, count, lambda block: on_device[block] @ on_device.T > 0
    )
    crowding = similarities.nan_to_num(neginf=torch.nan).nanmean(1).nan_to_num()
    scores = similarities - (crowding[:, None] + crowding[candidates]) / 2
    pairs, scores_of_pairs = _mutual_best(scores.cpu().numpy(), candidates.cpu().numpy())
    has_single = (seen.sum(1) == 1)[pairs].any(1)
    count = max(round(share * has_single.sum()), FEWEST_LINKS) if share else 0
    return _joined(groups, pairs[has_single][np.argsort(-scores_of_pairs[has_single], kind="stable")[:count]])


def merged(evidence: Evidence, groups: np.ndarray, repeats: bool = False, least_lead: float = LEAST_LEAD) -> np.ndarray:
    """Merge best matches round after round, while they stand out from their rivals. No match is forced.

    Groups that share no camera need a lead of `least_lead`. That rises to `SAME_CAMERA_LEAD` as they share more of
    their cameras, because look-alikes are most alike in one camera. With `repeats`, a camera is known to hold an
    identity in several groups, as when a tracker breaks its tracks, and two such groups need only `REPEAT_LEAD`.
    """
    for _ in range(MERGING_ROUNDS):
        if groups.max() < 3:
            break
        scores, rivals = _rivals(evidence, groups)
        seen = _seen_by(groups, evidence.sightings.cameras).astype(bool)
        shared = (seen[:, None] & seen[rivals]).sum(2) / (seen[:, None] | seen[rivals]).sum(2)
        needed = least_lead + shared * (SAME_CAMERA_LEAD - least_lead)
        if repeats:
            needed[(shared == 1) & (seen.sum(1) == 1)[:, None]] = REPEAT_LEAD
        surplus = leads(scores, rivals) - needed
        pairs, surplus_of_pairs = _mutual_best(surplus, rivals)
        groups = _joined(groups, pairs[surplus_of_pairs > 0])
        if (surplus_of_pairs > 0).sum() < LAST_ROUNDS_SHARE * len(scores):
            break
    return groups


def leads(scores: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """How far each of a row's falling `scores` with its `rivals` stands out. A row near to many is marked down."""
    crowding = scores[:, scores.shape[1] // 5 :].mean(1)  # the first few may be the row's own identity
    return (scores - (crowding[:, None] + crowding[rivals]) / 2) / stranger_spread(scores)


def stranger_spread(scores: np.ndarray) -> float:
    """The unit in which a lead is measured, whatever the network: how far the score must fall for e times as many
    strangers to reach it. Each row of `scores` falls, and its second half is taken to be strangers.
    """
    return max(float(np.median(scores[:, scores.shape[1] // 2 - 1] - scores[:, -1]) / np.log(2)), 1e-3)


def without_known_strangers(evidence: Evidence, labels: np.ndarray) -> np.ndarray:
    """Takes a track out of its cluster if its camera was still following another track of that cluster."""
    if evidence.spans is None:
        return labels
    rows = pd.DataFrame(evidence.spans, columns=["begin", "end"])
    rows = rows.assign(label=labels, camera=evidence.sightings.cameras, track=evidence.sightings.tracks)
    tracks = rows.groupby(["label", "camera", "track"]).agg({"begin": "min", "end": "max"}).dropna()
    tracks = tracks.sort_values(["begin", "end"])
    busy_until = tracks.end.groupby(["label", "camera"]).cummax().groupby(["label", "camera"]).shift()
    is_stranger = pd.MultiIndex.from_frame(rows[tracks.index.names]).isin(tracks.index[tracks.begin < busy_until])
    return renumbered(np.where(is_stranger, len(labels) + np.arange(len(labels)), labels), smallest=1)


def _rivals(evidence: Evidence, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's highest scores with other groups, falling, and those groups."""
    centres = mean_looks(evidence.looks, groups)
    count = min(RIVALS, len(centres) // 2)
    has_times = evidence.travel_times or evidence.spans is not None
    asked = min(TIMED_CANDIDATES, len(centres) - 1) if has_times else count
    rivals = neighbours(centres, asked + 1)[:, 1:]
    scores = Evidence.of_looks(centres).of_pairs(np.arange(len(centres)), rivals)
    if has_times:
        members = some_members(groups, TIMED_MEMBERS)
        scores += evidence.beyond_looks(members.repeat(asked, 0), members[rivals.ravel()]).reshape(scores.shape)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    # A known stranger must lose, but -inf would spoil the means.
    return np.take_along_axis(scores, best, 1).clip(-1), np.take_along_axis(rivals, best, 1)


def _seen_by(groups: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """(groups, cameras) of 0 and 1."""
    seen = np.zeros((groups.max() + 1, cameras.max() + 1), np.float32)
    seen[groups, cameras] = 1
    return seen


def _mutual_best(scores: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(pairs, 2) of groups that are each other's best candidate, and their scores."""
    own, places = np.arange(len(scores)), scores.argmax(1)
    best = scores[own, places]
    partners = np.where(np.isfinite(best), candidates[own, places], own)
    firsts = np.flatnonzero((partners[partners] == own) & (own < partners))
    return np.stack([firsts, partners[firsts]], 1), best[firsts]


def _joined(groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    names = np.arange(groups.max() + 1)
    names[pairs[:, 1]] = pairs[:, 0]
    return renumbered(names[groups], smallest=1)
