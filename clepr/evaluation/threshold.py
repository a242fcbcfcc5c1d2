"""The similarity above which two images count as "the same one"."""

from typing import Any

import numpy as np

from clepr.labels.partitions import cluster_sizes

SAMPLE = 2000
BINS = np.linspace(-1, 1, 401)


def threshold_rows(labels: np.ndarray) -> np.ndarray:
    """The members of clusters taken at random, up to `SAMPLE` images."""
    sizes = cluster_sizes(labels)
    order = np.random.default_rng(0).permutation(len(sizes))
    return np.flatnonzero(np.isin(labels, order[sizes[order].cumsum() - sizes[order] < SAMPLE]))[: 2 * SAMPLE]


def find_threshold(embeddings: np.ndarray, labels: np.ndarray, labelled_by: str) -> dict[str, Any] | None:
    """The middle of the range of similarities with the best F-score on pairs. None with no pairs of both kinds."""
    pairs = np.triu_indices(len(labels), 1)
    similarities = (embeddings @ embeddings.T)[pairs].clip(-1, 1)
    is_same = (labels[:, None] == labels)[pairs]
    if is_same.all() or not is_same.any():
        return None
    true, claimed = (
        np.histogram(values, BINS)[0][::-1].cumsum()[::-1] for values in (similarities[is_same], similarities)
    )
    f_scores = 2 * true / (claimed + is_same.sum())
    return {
        "similarity": round(float(np.median(BINS[:-1][f_scores == f_scores.max()])), 3),
        "how": f"best F-score on the pairs of {len(labels):,} training images, by {labelled_by}",
    }
