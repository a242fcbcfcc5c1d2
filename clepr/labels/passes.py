"""Sort images into passes. A *pass* is the frames of one identity going past one camera once.

Its frames say little more than one of them does, so labelling and sampling count passes and not images.
"""

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import functional as F

from clepr.data.sightings import Sightings
from clepr.labels.debiasing import class_means
from clepr.labels.evidence import Evidence
from clepr.labels.linking import RIVALS, stranger_spread
from clepr.labels.partitions import passes_by_track, renumbered
from clepr.labels.pooling import mean_looks

STRANGERS_COSINE = 0.15  # two parts of a track that are less alike show two identities
SWAPS = 2  # the most times that a track is cut in two
TWO_MEANS_ROUNDS = 3
DUPLICATES_COSINE = 0.7  # if the typical image is this like its nearest, the images are frames of videos
RUN_MARGIN = 0.3  # neighbours that are less alike than that typical cosine, by no more than this, are of one run
RUN_NEIGHBOURS = 10
COUNTED_FRAMES = 16
# Among strangers the nearest leads the tenth by about 2.4 spreads. It is more where an identity has a few images in a
# camera, and less where it has over ten.
LEADS_AMONG_STRANGERS = (1.5, 3.2)
LOOK_ALIKES_COSINE = 0.5  # the typical image's nearest stranger is less like it


def find_passes(features: Tensor, sightings: Sightings) -> np.ndarray:
    """Each image's pass: its track or a part of that, or a run of near-duplicates, or the image alone.

    `features` are unit vectors less their camera's mean. They must not be whitened, which would hide the swaps.
    """
    passes = passes_by_track(sightings)
    is_tracked = sightings.tracks >= 0
    if is_tracked.any():
        for _ in range(SWAPS):
            passes = _cut_at_swaps(features, passes)
    untracked: np.ndarray = np.flatnonzero(~is_tracked)
    if len(untracked):
        passes[untracked] = len(passes) + _runs_of_duplicates(Evidence(features[untracked], sightings[untracked]))
    return pd.factorize(passes)[0]


def evidence_of_passes(counted_features: Tensor, sightings: Sightings, passes: np.ndarray) -> Evidence:
    """One row for each pass, with the mean looks of its `counted_frames`, and the camera and time of one of them."""
    if passes.max() + 1 == len(passes):
        return Evidence(counted_features, sightings)
    looks = mean_looks(counted_features, passes[counted_frames(passes)])
    # A run of duplicates may be a scattered part of a pass, so only tracks have a span.
    times = pd.Series(np.where(sightings.tracks >= 0, sightings.times, np.nan))
    spans = times.groupby(passes).agg(["min", "max"]).to_numpy() if times.notna().any() else None
    return Evidence(looks, sightings[np.unique(passes, return_index=True)[1]], spans=spans)


def has_repeats(passes: Evidence) -> bool:
    """Whether a camera usually holds an identity several times. If not, its nearest neighbours are look-alikes."""
    cameras = [own for own, _ in passes.by_camera() if len(own) > RIVALS]
    if not cameras:
        return True  # too few to tell
    by_looks = Evidence.of_looks(passes.looks)
    cosines = np.concatenate([by_looks.of_pairs(own, by_looks.nearest_others(own, RIVALS)) for own in cameras])
    lead = (cosines[:, 0] - cosines[:, RIVALS // 2 - 1]).mean() / stranger_spread(cosines)
    least, most = LEADS_AMONG_STRANGERS
    return not (least < lead < most and np.median(cosines[:, 0]) < LOOK_ALIKES_COSINE)


def counted_frames(passes: np.ndarray, most: int = COUNTED_FRAMES) -> np.ndarray:
    """The rows of a few frames of each pass, so that a poster that was tracked for an hour does not rule a mean.

    They are the first, which are a random sample because a set's order is by content hash.
    """
    return np.flatnonzero(pd.Series(passes).groupby(passes).cumcount() < most)


def _cut_at_swaps(features: Tensor, passes: np.ndarray) -> np.ndarray:
    """Split every pass in two by k-means, and keep the split where the halves look like strangers."""
    codes = torch.from_numpy(passes).to(features.device)

    def least_like(vectors: Tensor) -> Tensor:
        cosines = pd.Series((features * vectors[codes]).sum(1).cpu().numpy())
        return features[cosines.groupby(passes).idxmin().to_numpy(copy=True)]

    first = least_like(class_means(features, codes))
    second = least_like(first)
    for _ in range(TWO_MEANS_ROUNDS):
        halves = 2 * codes + ((features * (second - first)[codes]).sum(1) > 0)
        centres = F.normalize(features.new_zeros(2 * len(first), features.shape[1]).index_add_(0, halves, features))
        first, second = centres[0::2], centres[1::2]
    is_swapped = (first * second).sum(1) < STRANGERS_COSINE
    return renumbered(torch.where(is_swapped[codes], halves, 2 * codes).cpu().numpy(), smallest=1)


def _runs_of_duplicates(images: Evidence) -> np.ndarray:
    """Chains of very like images of one camera. Among stills, each image is a run of its own."""
    rows = np.arange(len(images))
    partners = np.full((len(images), RUN_NEIGHBOURS), -1)
    for own, _ in images.by_camera():
        found = images.nearest_others(own, RUN_NEIGHBOURS)
        partners[own, : found.shape[1]] = found
    cosines = images.of_pairs(rows, partners)
    typical = np.median(cosines.max(1))
    if typical < DUPLICATES_COSINE:
        return rows

    def links(least: float) -> sparse.csr_matrix:
        is_close = cosines >= least
        return sparse.csr_matrix((is_close[is_close], (is_close.nonzero()[0], partners[is_close])), (len(rows),) * 2)

    # Weak links must be mutual, or one blurred crop would chain all that it resembles. Among the thousand frames of a
    # parked car few neighbours are mutual, but their links are strong.
    weak = links(typical - RUN_MARGIN)
    return connected_components(weak.multiply(weak.T) + links(typical - RUN_MARGIN / 3), directed=False)[1]
