"""k-reciprocal re-ranking (Zhong et al. 2017), on the sparse graph."""

from collections.abc import Callable

import numpy as np

from clepr.labels.evidence import Evidence
from clepr.labels.jaccard import evidence_jaccard_graph
from clepr.labels.neighbours import highest_products

K1, K2, COSINE_SHARE = 21, 6, 0.3  # the paper's; its 20 neighbours do not count the image itself
RADIUS = 0.95  # pairs that share less count as sharing nothing


def by_shared_neighbours(both: Evidence, queries: int) -> Callable[[int], np.ndarray]:
    """For a query's row, what to add to its cosine with each image of the gallery. The queries come first in `both`.

    The paper mixes the Jaccard distance with the squared distance, as a share of each query's largest.
    """
    graph = evidence_jaccard_graph(both, K1, K2, RADIUS)[:queries, queries:]
    graph.data = 1 - graph.data
    widest = 1 + highest_products(-both.looks[:queries], both.looks, 1)[0][:, 0].numpy()
    return lambda row: (1 - COSINE_SHARE) / COSINE_SHARE * widest[row] * graph[row].toarray()[0]
