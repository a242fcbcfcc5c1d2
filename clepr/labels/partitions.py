"""Labels as partitions: 0, 1, … name clusters, and -1 marks an image in none."""

import numpy as np

from clepr.data.sightings import Sightings


def renumbered(labels: np.ndarray, smallest: int = 2) -> np.ndarray:
    """Without gaps in the numbers, and without clusters of fewer than `smallest`."""
    sizes = np.bincount(labels + 1, minlength=1)
    is_kept = sizes >= smallest
    is_kept[0] = False
    return np.where(is_kept, is_kept.cumsum() - 1, -1)[labels + 1]


def with_singletons(labels: np.ndarray) -> np.ndarray:
    """Each image in no cluster becomes a cluster of one."""
    alone = labels < 0
    return np.where(alone, labels.max(initial=-1) + alone.cumsum(), labels)


def passes_by_track(sightings: Sightings) -> np.ndarray:
    """Each image's pass, as far as it is known without looking: its track, or the image alone."""
    return with_singletons(renumbered(sightings.tracks, smallest=1))


def cluster_sizes(labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels[labels >= 0])


def some_members(labels: np.ndarray, most: int) -> np.ndarray:
    """(clusters, at most `most`): rows spread evenly over each cluster. A small one repeats its own. No label is -1."""
    sizes = np.bincount(labels)
    taken = min(most, int(sizes.max()))
    places = (sizes.cumsum() - sizes)[:, None] + np.arange(taken) * sizes[:, None] // taken
    return np.argsort(labels, kind="stable")[places]


def overlap_sizes(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each image, the sizes of its two clusters and of their intersection: its cell of the contingency table."""
    first, second = with_singletons(first), with_singletons(second)
    _, cells, cell_sizes = np.unique(first * len(first) + second, return_inverse=True, return_counts=True)
    return np.bincount(first)[first], np.bincount(second)[second], cell_sizes[cells]


def cameras_per_cluster(labels: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    span = cameras.max() + 1
    return np.bincount(np.unique((labels * span + cameras)[labels >= 0]) // span)
