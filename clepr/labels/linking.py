"""Join what one camera saw to what others saw of the same identity."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clepr.common.threads import blocks
from clepr.labels.debiasing import class_means
from clepr.labels.partitions import renumbered

CANDIDATES = 10
FEWEST_LINKS = 16  # a batch's worth of labels, however small the set
SCORES_PER_BLOCK = 2**24


def linked(features: Tensor, groups: np.ndarray, cameras: np.ndarray, share: float) -> np.ndarray:
    """Merge pairs of groups that share no camera and are each other's best match, if one has a single camera.

    Only the surest `share` of those pairs is merged. Every image must be in a group.
    """
    centres = F.normalize(class_means(features, torch.from_numpy(groups).to(features.device)), dim=1)
    seen = np.zeros((len(centres), cameras.max() + 1), np.float32)
    seen[groups, cameras] = 1
    scores, partners = _best_matches(centres, torch.from_numpy(seen).to(features.device))
    own, is_single = np.arange(len(centres)), seen.sum(1) == 1
    pairs = np.flatnonzero((partners[partners] == own) & (own < partners) & (is_single | is_single[partners]))
    count = max(round(share * len(pairs)), FEWEST_LINKS) if share else 0
    surest = pairs[np.argsort(-scores[pairs], kind="stable")[:count]]
    own[partners[surest]] = surest
    return renumbered(own[groups], smallest=1)


def _best_matches(centres: Tensor, seen: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """By CSLS (Conneau et al. 2018), which marks down a group that is near to many. With no match, the group itself."""
    similarities = centres.new_empty(len(centres), min(CANDIDATES, len(centres)))
    candidates = torch.empty_like(similarities, dtype=torch.long)
    for block in blocks(len(centres), max(SCORES_PER_BLOCK // len(centres), 256)):
        products = (centres[block] @ centres.T).masked_fill_(seen[block] @ seen.T > 0, -torch.inf)
        similarities[block], candidates[block] = products.topk(similarities.shape[1])
    crowding = similarities.nan_to_num(neginf=torch.nan).nanmean(1).nan_to_num()
    scores, places = (similarities - (crowding[:, None] + crowding[candidates]) / 2).max(1)
    own = torch.arange(len(centres), device=centres.device)
    return scores.cpu().numpy(), torch.where(scores.isfinite(), candidates[own, places], own).cpu().numpy()
