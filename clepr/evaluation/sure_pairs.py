"""Pairs that very likely show one identity, found with no labels and no training, and how a model ranks them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from clepr.data.sightings import Sightings
from clepr.labels.debiasing import centred_per_camera
from clepr.labels.identities import are_of_one_camera
from clepr.labels.linking import RIVALS, leads
from clepr.labels.neighbours import highest_products
from clepr.labels.partitions import passes_by_track
from clepr.labels.pooling import mean_looks

SURE_LEAD = 3  # in units of `stranger_spread`
RANKED_AMONG = 1024  # images


@dataclass(frozen=True)
class SurePairs:
    """Each frame of a pass that found a partner is one of the `queries`. All are rows of the same images."""

    queries: np.ndarray
    partners: np.ndarray
    sure_passes: np.ndarray  # (queries, a few): the partner's, and any others that stood out; -1 pads
    passes: np.ndarray  # of every image
    views: np.ndarray  # of every image; a partner is sought in the other views

    @property
    def rivals(self) -> np.ndarray:
        """A random sample, because a set's order is by content hash."""
        return np.arange(min(RANKED_AMONG, len(self.passes)))

    @property
    def rows(self) -> np.ndarray:
        """The images that a model must embed."""
        return np.unique(np.concatenate([self.queries, self.partners, self.rivals]))

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        """From the embeddings of `rows`, for each pair of passes: 1 if the partner ranks first, 1/2 if fourth."""
        queries, partners, rivals = (
            embeddings[np.searchsorted(self.rows, each)] for each in (self.queries, self.partners, self.rivals)
        )
        competes = self.views[self.queries, None] != self.views[self.rivals]
        competes &= (self.sure_passes[:, :, None] != self.passes[self.rivals]).all(1)
        # A tie counts against the model, or one that gives every image the same embedding would be perfect.
        is_behind = queries @ rivals.T < (queries * partners).sum(1, keepdims=True) - 1e-6
        frames = np.bincount(self.passes[self.rivals])[self.passes[self.rivals]]
        ranks = 1 + (competes & ~is_behind) @ (1 / frames)  # among passes
        return pd.Series(ranks**-0.5).groupby(self.passes[self.queries]).mean().to_numpy()


def find_sure_pairs(texture: Tensor, sightings: Sightings, is_asked: np.ndarray) -> SurePairs:
    """The best match in another camera of each pass that `is_asked`, where that stands out from the next best.

    With one camera, or none known, any other pass may be the match.
    """
    passes, cameras = passes_by_track(sightings), sightings.cameras
    first_frames = np.unique(passes, return_index=True)[1]
    views = passes if are_of_one_camera(cameras[first_frames]) else cameras
    looks = mean_looks(centred_per_camera(texture, cameras), passes)
    lead, candidates = _leads(looks, views[first_frames])

    queries = np.flatnonzero(is_asked & (lead.max(1) > SURE_LEAD)[passes])
    lead, candidates = lead[passes[queries]], candidates[passes[queries]]
    best = candidates[np.arange(len(queries)), lead.argmax(1)]
    return SurePairs(queries, first_frames[best], np.where(lead > SURE_LEAD, candidates, -1), passes, views)


def _leads(looks: Tensor, views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each row's nearest in other views stand out, and those rows. One near to many is marked down (CSLS)."""
    codes, count = torch.from_numpy(views).to(looks.device), min(RIVALS, len(views) - int(np.bincount(views).max()))
    found = highest_products(looks, looks, count, lambda block: codes[block, None] == codes)
    scores, candidates = (each.cpu().numpy() for each in found)
    return leads(scores, candidates), candidates
