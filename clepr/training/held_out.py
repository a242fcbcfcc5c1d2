"""The images that training never sees, so that they can show whether it helped. See docs/report.md."""

import numpy as np

from clepr.data.prepared import Prepared
from clepr.data.sightings import Sightings
from clepr.labels.passes import passes_by_track
from clepr.methods.registry import find_method, run_settings
from clepr.settings.methods import Training
from clepr.settings.schema import Params

ONE_PASS_IN = 10
FEWEST_PASSES, MOST_PASSES = 10, 256  # fewer could tell nothing, and more would cost accuracy


def held_out(run: Params, target: Prepared) -> np.ndarray:
    """Whether each of the target's training images is kept from training.

    A method whose model the check cannot replace trains on all of them wherever test images can stand in.
    """
    train = target.split("train")
    has_stand_ins = len(train) < len(target) and not find_method(run.method).keeps_the_better
    if has_stand_ins or not isinstance(run_settings(run), Training):
        return np.zeros(len(train), bool)
    return some_passes(train.sightings, run.seed)


def some_passes(sightings: Sightings, seed: int) -> np.ndarray:
    """Whether each image is in a random few of the passes. A track is taken whole, because its frames are so alike."""
    passes = passes_by_track(sightings)
    total = passes.max(initial=-1) + 1
    count = min(total // ONE_PASS_IN, MOST_PASSES)
    return np.isin(passes, np.random.default_rng(seed).permutation(total)[: count if count >= FEWEST_PASSES else 0])
