"""Sort images into groups of one identity, with no count of identities."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from clepr.common.hardware import best_device
from clepr.common.progress import log
from clepr.common.tables import path_as_cell, write_csv
from clepr.data.sightings import Sightings
from clepr.labels.clustering import dbscan
from clepr.labels.evidence import Evidence
from clepr.labels.jaccard import evidence_jaccard_graph
from clepr.labels.partitions import cluster_sizes, renumbered
from clepr.labels.travel_times import TravelTimes

K1, K2, RADIUS = 20, 4, 0.5


def find_groups(
    embeddings: np.ndarray,
    threshold: float | None,
    known: pd.DataFrame | None = None,
    travel_times: TravelTimes | None = None,
) -> np.ndarray:
    """Group 0 is the largest, and -1 is none.

    Two images are linked if they share neighbours and pass the model's threshold. Neighbours alone would
    join everything in a small folder, and the threshold alone would chain look-alikes in a large one.
    With a feature file's table as `known`, and a model's `travel_times`, the images' times count in both.
    """
    evidence = Evidence.of_looks(torch.tensor(embeddings, device=best_device()))
    if known is not None and travel_times and travel_times.apply_to(sightings := Sightings.of(known), sightings):
        log.info("Grouping by looks and times.")
        evidence = Evidence(evidence.looks, sightings, travel_times)
    graph = evidence_jaccard_graph(evidence, K1, K2, RADIUS)
    if threshold is not None:
        graph.data[evidence.of_entries(graph) < threshold] = 1
    groups = renumbered(dbscan(graph, RADIUS, 2))
    by_size = np.argsort(np.argsort(-cluster_sizes(groups), kind="stable"))
    return np.append(by_size, -1)[groups]


def write_groups(path: Path, images: list[str], groups: np.ndarray) -> None:
    cells = [group if group >= 0 else "" for group in groups.tolist()]
    write_csv(path, ["path", "group"], zip(map(path_as_cell, images), cells, strict=True))
    log.info(f"{groups.max() + 1:,} groups hold {(groups >= 0).sum():,} of {len(groups):,} images: {path}")
