"""Figures on pseudo-labels, with true labels and without."""

import numpy as np

from clepr.labels.partitions import cameras_per_cluster, cluster_sizes, overlap_sizes


def pairwise(labels: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Precision and recall of the pairs of images that share a label."""
    claimed, true, both = (int((sizes - 1).sum()) for sizes in overlap_sizes(labels, truth))
    return both / max(claimed, 1), both / max(true, 1)


def label_figures(labels: np.ndarray, cameras: np.ndarray, previous: np.ndarray | None = None) -> dict[str, float]:
    """What needs no true labels. `stability` is the pairwise F-score against the previous labels."""
    sizes = cluster_sizes(labels)
    figures = {
        "clusters": int((sizes > 0).sum()),
        "unclustered": int((labels < 0).sum()),
        "kept_share": float((labels >= 0).mean()),
    }
    if len(sizes) and cameras.max() > 0:
        figures["cameras_per_cluster"] = float(cameras_per_cluster(labels, cameras)[sizes > 0].mean())
    if previous is not None and previous.max() >= 0:
        precision, recall = pairwise(labels, previous)
        figures["stability"] = 2 * precision * recall / max(precision + recall, 1e-12)
    return figures


def true_label_figures(labels: np.ndarray, identities: np.ndarray) -> dict[str, float]:
    known = identities >= 0
    if not known.any():
        return {}
    return dict(zip(("precision", "recall"), pairwise(labels[known], identities[known]), strict=True))
