"""The similarity above which two images count as "the same one"."""

from typing import Any

import numpy as np

from clepr.labels.partitions import cluster_sizes

SAMPLE = 2000
BETA = 0.5  # precision counts more, because a model tells its own training images apart better than new ones
BINS = np.linspace(-1, 1, 401)


def threshold_rows(labels: np.ndarray) -> np.ndarray:
    """The members of clusters taken at random, up to `SAMPLE` images."""
    sizes = cluster_sizes(labels)
    order = np.random.default_rng(0).permutation(len(sizes))
    return np.flatnonzero(np.isin(labels, order[sizes[order].cumsum() - sizes[order] < SAMPLE]))[: 2 * SAMPLE]


def find_threshold(embeddings: np.ndarray, labels: np.ndarray, total: int, labelled_by: str) -> dict[str, Any] | None:
    """The middle of the similarities with the best F-score on pairs. None without pairs of both kinds.

    The images are a sample of `total`. Wrong pairs grow faster with a set than true ones, so they weigh more.
    """
    pairs = np.triu_indices(len(labels), 1)
    similarities = (embeddings @ embeddings.T)[pairs].clip(-1, 1)
    is_same = (labels[:, None] == labels)[pairs]
    if is_same.all() or not is_same.any():
        return None
    true, wrong = (np.histogram(similarities[kind], BINS)[0][::-1].cumsum()[::-1] for kind in (is_same, ~is_same))
    f_scores = true / (true + wrong * total / len(labels) + BETA**2 * is_same.sum())  # up to a factor
    return {
        "similarity": round(float(np.median(BINS[:-1][f_scores == f_scores.max()])), 3),
        "how": f"best F{BETA}-score on the pairs of {len(labels):,} training images, by {labelled_by}",
    }
