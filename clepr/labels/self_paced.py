"""SpCL's criteria for clusters that can be relied on."""

import numpy as np

from clepr.labels.partitions import overlap_sizes, renumbered, with_singletons


def agreement(labels: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each image, the intersection over union of its clusters: R_indep with the loose, R_comp with the tight."""
    own, others, both = overlap_sizes(labels, other)
    return both / (own + others - both)


def highest_in_cluster(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each image, the highest value among its cluster's members."""
    classes = with_singletons(labels)
    highest = np.zeros(classes.max() + 1)
    np.maximum.at(highest, classes, values)
    return highest[classes]


def independence_threshold(labels: np.ndarray, loose: np.ndarray, reliable_share: float) -> float:
    """α, which the most independent `reliable_share` of the clusters reach."""
    labels = renumbered(labels)
    clusters, first_members = np.unique(labels, return_index=True)
    falling = -np.sort(-highest_in_cluster(labels, agreement(labels, loose))[first_members[clusters >= 0]])
    return float(falling[min(len(falling) - 1, round(reliable_share * len(falling)))])


def reliable_clusters(labels: np.ndarray, tight: np.ndarray, loose: np.ndarray, threshold: float) -> np.ndarray:
    """Clusters that are independent enough, each with only its most compact members."""
    is_independent = highest_in_cluster(labels, agreement(labels, loose)) >= threshold
    compactness = agreement(labels, tight)
    return renumbered(np.where(is_independent & (compactness == highest_in_cluster(labels, compactness)), labels, -1))
