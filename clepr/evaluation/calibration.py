"""Check the probabilities of `search` against a site's labelled training images, after training."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from torch import Tensor

from clepr.data.sightings import Sightings, codes
from clepr.evaluation.threshold import threshold_rows
from clepr.labels.evidence import Evidence
from clepr.labels.matching import Matcher
from clepr.labels.pooling import track_numbers
from clepr.labels.probability import Calibration

FEWEST_IDENTITIES = 20
ASKED_SHARE, MOST_ASKED, TOP = 0.25, 256, 20  # of the passes
LEAST_PROBABILITY = 0.25  # below it, a match is in no danger of being called likely
SHIFTS = np.linspace(-5, 0, 101)
PRIOR_DEVIATION = 1.0  # of the shift
ALLOWANCE = 1.0  # training draws the look-alikes of a wrong cluster together, which it has not done to new images


def find_calibration(train: pd.DataFrame, embed: Callable[[np.ndarray], Tensor]) -> Calibration:
    """`embed` takes rows of the manifest `train`, and is called only if enough of them have identities.

    The probabilities are lowered where they claim too much. They are never raised, because a model tells the images
    that it was trained on apart better than new ones.
    """
    identities = codes(train.identity)
    if (np.bincount(identities[identities >= 0]) > 1).sum() < FEWEST_IDENTITIES:
        return Calibration()
    rows = np.random.default_rng(0).permutation(threshold_rows(identities))
    looks, sightings, identities = embed(rows).cpu(), Sightings.of(train.iloc[rows]), identities[rows]
    passes = track_numbers(sightings)
    count = min(int(ASKED_SHARE * (passes.max() + 1)), MOST_ASKED)
    if not count:
        return Calibration()
    asked: np.ndarray = np.unique(passes, return_index=True)[1][:count]
    known: np.ndarray = np.flatnonzero(passes >= count)
    gallery, queries = (Evidence(looks[side], sightings[side]) for side in (known, asked))
    found, _, probabilities = Matcher(gallery).matches(queries, TOP)
    is_true = identities[known][found] == identities[asked, None]

    counts = (probabilities >= LEAST_PROBABILITY) & (probabilities < 1)
    weights = (counts / counts.sum(1, keepdims=True).clip(1))[counts]  # one query's matches stand or fall together
    shifted = expit(logit(probabilities[counts].astype(float)) + SHIFTS[:, None])
    fits = np.log(np.where(is_true[counts], shifted, 1 - shifted)) @ weights - (SHIFTS / PRIOR_DEVIATION) ** 2 / 2
    return Calibration(round(min(float(SHIFTS[fits.argmax()]) + ALLOWANCE, 0), 2))
