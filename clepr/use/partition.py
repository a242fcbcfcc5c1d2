"""Embeddings to groups of one identity, and the file that lists them. The pipeline uses it too."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from clepr.common.progress import log
from clepr.common.tables import path_as_cell, write_csv
from clepr.data.sightings import Sightings
from clepr.labels.evidence import Evidence
from clepr.labels.grouping import whole_identities
from clepr.labels.travel_times import TravelTimes


def find_groups(
    embeddings: np.ndarray,
    threshold: float | None,
    known: pd.DataFrame | None = None,
    travel_times: TravelTimes | None = None,
) -> np.ndarray:
    """Each image's group, where group 0 is the largest. `known` is a feature file's table."""
    evidence = Evidence.of_looks(torch.from_numpy(embeddings))
    if known is not None:
        evidence = replace(evidence, sightings=Sightings.of(known))
    if travel_times and travel_times.apply_to(evidence.sightings, evidence.sightings):
        log.info("Grouping by looks and times.")
        evidence = replace(evidence, travel_times=travel_times)
    groups = whole_identities(evidence, threshold)
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]


def write_groups(path: Path, images: list[str], groups: np.ndarray) -> None:
    write_csv(path, ["path", "group"], zip(map(path_as_cell, images), groups.tolist(), strict=True))
    alone = (np.bincount(groups) == 1).sum()
    log.info(f"{len(groups):,} images are in {groups.max() + 1:,} groups, {alone:,} of them of one image: {path}")
