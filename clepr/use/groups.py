"""Sort images into groups of one identity, with no count of identities."""

from pathlib import Path

import numpy as np
import torch

from clepr.common.hardware import best_device
from clepr.common.progress import log
from clepr.common.tables import path_as_cell, write_csv
from clepr.labels.clustering import dbscan
from clepr.labels.jaccard import jaccard_graph
from clepr.labels.neighbours import pair_similarities
from clepr.labels.partitions import cluster_sizes, renumbered

K1, K2, RADIUS = 20, 4, 0.5


def find_groups(embeddings: np.ndarray, threshold: float | None) -> np.ndarray:
    """Group 0 is the largest, and -1 is none.

    Two images are linked if they share neighbours and pass the model's threshold. Neighbours alone would
    join everything in a small folder, and the threshold alone would chain look-alikes in a large one.
    """
    features = torch.tensor(embeddings, device=best_device())
    graph = jaccard_graph(features, K1, K2, RADIUS)
    if threshold is not None:
        graph.data[pair_similarities(features, graph) < threshold] = 1
    groups = renumbered(dbscan(graph, RADIUS, 2))
    by_size = np.argsort(np.argsort(-cluster_sizes(groups), kind="stable"))
    return np.append(by_size, -1)[groups]


def write_groups(path: Path, images: list[str], groups: np.ndarray) -> None:
    cells = [group if group >= 0 else "" for group in groups.tolist()]
    write_csv(path, ["path", "group"], zip(map(path_as_cell, images), cells, strict=True))
    log.info(f"{groups.max() + 1:,} groups hold {(groups >= 0).sum():,} of {len(groups):,} images: {path}")
