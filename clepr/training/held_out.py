"""The images that training never sees, so that they can show whether it helped. See docs/report.md."""

import numpy as np
import pandas as pd

from clepr.data.prepared import Prepared
from clepr.data.sightings import Sightings
from clepr.labels.partitions import passes_by_track
from clepr.methods.registry import find_method, run_settings
from clepr.settings.methods import Training
from clepr.settings.schema import Params

HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 256  # of the passes; more would cost accuracy
FEWEST_TRACKS = 100  # in all; a tenth of fewer could tell nothing
# With fewer, each identity that drops out of training is a loss. So is each still that is left alone in its camera,
# because two such are taken for one identity.
MANY_PASSES = 500


def held_out(run: Params, target: Prepared) -> np.ndarray:
    """Whether each of the target's training images is kept from training.

    A method whose model the check cannot replace trains on all of them wherever test images can stand in.
    """
    train = target.split("train")
    has_stand_ins = len(train) < len(target) and not find_method(run.method).keeps_the_better
    if has_stand_ins or not isinstance(run_settings(run), Training):
        return np.zeros(len(train), bool)
    return some_passes(train.sightings, run.seed)


def some_passes(sightings: Sightings, seed: int, share: float = HELD_OUT_SHARE) -> np.ndarray:
    """Whether each image is in a random few of the passes. A track is taken whole, because its frames are so alike."""
    passes = passes_by_track(sightings)
    total = passes.max(initial=-1) + 1
    has_enough = total >= MANY_PASSES or len(np.unique(passes[sightings.tracks >= 0])) >= FEWEST_TRACKS
    count = min(int(share * total), MOST_HELD_OUT) if has_enough else 0
    order = np.random.default_rng(seed).permutation(total)
    if total < MANY_PASSES:
        order = _one_camera_after_another(order, sightings.cameras[np.unique(passes, return_index=True)[1]][order])
    return np.isin(passes, order[:count])


def _one_camera_after_another(passes: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """A third of each camera's passes come first, from the fullest on. So hardly an identity loses two cameras."""
    sizes = np.bincount(cameras)[cameras]
    is_needed = pd.Series(cameras).groupby(cameras).cumcount() >= sizes // 3
    return passes[np.lexsort((cameras, -sizes, is_needed))]
