"""Cluster a Jaccard graph."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from clepr.common.errors import InputError
from clepr.labels.jaccard import jaccard_graph
from clepr.labels.partitions import cluster_sizes, renumbered
from clepr.settings.methods import Density

WHOLE_GRAPH = 0.999  # a radius that leaves out only pairs with nothing in common
GIANT_SHARE = 0.9


def dbscan(graph: sparse.csr_matrix, radius: float, min_points: int) -> np.ndarray:
    """scikit-learn's labels, without its Python loop over the rows."""
    count = graph.shape[0]
    near = graph.data <= radius
    rows, columns = np.repeat(np.arange(count), np.diff(graph.indptr))[near], graph.indices[near]
    is_core = np.bincount(rows, minlength=count) >= min_points
    rows, columns = rows[is_core[columns]], columns[is_core[columns]]
    linked = is_core[rows]
    links = sparse.csr_matrix((np.ones(linked.sum(), bool), (rows[linked], columns[linked])), graph.shape)
    components = connected_components(links, directed=False)[1]
    labels = np.full(count, count)
    np.minimum.at(labels, rows, components[columns])  # a border point joins the first cluster that reaches it
    return renumbered(np.where(labels < count, labels, -1), smallest=1)


def agglomerative(graph: sparse.csr_matrix, radii: list[float], min_points: int) -> list[np.ndarray]:
    """Average linkage, cut at each radius."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    tree = linkage(squareform(_dense(graph), checks=False), "average")
    return [renumbered(fcluster(tree, radius, "distance"), min_points) for radius in radii]


def hdbscan(graph: sparse.csr_matrix, min_points: int) -> np.ndarray:
    from sklearn.cluster import HDBSCAN

    model = HDBSCAN(min_cluster_size=min(min_points, graph.shape[0]), metric="precomputed", copy=False)
    return model.fit_predict(_dense(graph))


def _dense(graph: sparse.csr_matrix) -> np.ndarray:
    pairs = graph.tocoo()
    distances = np.ones(graph.shape, np.float32)
    distances[pairs.row, pairs.col] = pairs.data
    return distances


def is_learnable(labels: np.ndarray, fewest: int = 2) -> bool:
    sizes = cluster_sizes(labels)
    return len(sizes) >= fewest and sizes.max() <= GIANT_SHARE * len(labels)


def best_density(features: Tensor, settings: Density) -> tuple[int, float, np.ndarray] | None:
    """The k1, radius and labels with the most clusters; k1 shrinks only where it must."""
    k1 = settings.k1
    while k1 >= 2:
        graph = jaccard_graph(features, k1, min(settings.k2, max(k1 // 4, 1)), 0.9)
        tries = [(k1, tenths / 10, dbscan(graph, tenths / 10, settings.min_points)) for tenths in range(1, 10)]
        if usable := [each for each in tries if is_learnable(each[2])]:
            return max(usable, key=lambda each: each[2].max())
        k1 //= 2
    return None


def require_clusters(labels: np.ndarray, features: Tensor, settings: Density, section: str, fewest: int = 2) -> None:
    """Stop a method that would train on nothing, and say what would work on these features."""
    if is_learnable(labels, fewest):
        return
    sizes = cluster_sizes(labels)
    found = f"one cluster of {sizes.max():,}" if len(sizes) else "no cluster"
    problem = f"Clustering found {found} among {len(labels):,} images, so there is nothing to learn from."
    if not (best := best_density(features, settings)):
        raise InputError(
            f"{problem} No `{section}.radius` or `{section}.k1` helps: the images are too few or too alike "
            f"for clusters of `{section}.min_points` = {settings.min_points}."
        )
    k1, radius, better = best
    values = {"radius": radius, "k1": k1, "k2": min(settings.k2, max(k1 // 4, 1))}
    changes = [f"`{section}.{key}` = {value}" for key, value in values.items() if value != getattr(settings, key)]
    advice = ", ".join(changes or [f"DBSCAN at `{section}.radius` = {radius}"])
    raise InputError(f"{problem} On these images, {advice} gives {better.max() + 1:,} clusters.")
