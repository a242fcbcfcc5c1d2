"""Average linkage on a sparse graph, in which a missing link counts as 0."""

import numpy as np
from scipy import sparse

from clepr.labels.partitions import renumbered


def average_linkage(links: sparse.csr_array, clusters: np.ndarray, least: float, leniency: float = 0) -> np.ndarray:
    """Join `clusters` of the rows while the mean of the symmetric `links` between two is above `least`.

    Each round joins all pairs that are each other's best, which gives the same clusters as joining one at a time.
    `leniency` multiplies a mean by that power of its number of pairs, because large clusters lack most links.
    """
    rng, step = np.random.default_rng(0), clusters
    while True:
        members = sparse.csr_array((np.ones(len(step), np.float32), (np.arange(len(step)), step)))
        links = (members.T @ links @ members).tocsr()
        pairs, sizes = links.tocoo(), np.bincount(clusters)
        means = pairs.data / (sizes[pairs.row] * sizes[pairs.col]) ** (1 - leniency)
        is_open = (pairs.row < pairs.col) & (means > least)
        if not is_open.any():
            return clusters
        # Ties are broken at random, or a thousand equal links would take a round each.
        order = np.lexsort((rng.random(is_open.sum()), -means[is_open]))
        ends = np.stack([pairs.row[is_open], pairs.col[is_open]], 1)[order]
        places, best = np.arange(len(ends))[:, None], np.full(len(sizes), len(ends))
        np.minimum.at(best, ends, places)
        firsts, seconds = ends[(best[ends] == places).all(1)].T
        step = np.arange(len(sizes))
        step[seconds] = firsts
        step = renumbered(step, smallest=1)
        clusters = step[clusters]
