"""Find each query's nearest images in a gallery."""

import os
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from clepr.common.errors import InputError, some
from clepr.common.progress import log
from clepr.data.sightings import Sightings
from clepr.labels.evidence import Evidence
from clepr.labels.travel_times import TravelTimes
from clepr.models.feature_file import StoredFeatures
from clepr.use.model import Model
from clepr.use.sources import changed_rows


def search(
    queries: StoredFeatures,
    gallery: StoredFeatures,
    top: int,
    travel_times: TravelTimes | None = None,
    own_track: bool = False,
) -> pd.DataFrame:
    """`query`, `rank`, `match` and `similarity`, indexed by the rows of both. The search is exact.

    `travel_times` count in the rank, but the similarity is by looks alone. The frames of a query's own track are no
    matches, unless `own_track` is set.
    """
    asking, searched = (_evidence(side, travel_times) for side in (queries, gallery))
    excluded = None if own_track else _own_tracks(queries.table, gallery.table)
    scores, found = searched.best_matches(asking, min(top, len(gallery)), excluded)
    asked, places = scores.isfinite().numpy().nonzero()
    rows = found.numpy()[asked, places]
    similarities = np.einsum("ij,ij->i", queries.embeddings[asked], gallery.embeddings[rows])
    index = pd.MultiIndex.from_arrays([asked, rows], names=["query_row", "match_row"])
    return pd.DataFrame(
        {
            "query": pd.Series(queries.table.path.to_numpy()[asked], index, dtype=object),
            "rank": places + 1,
            "match": pd.Series(gallery.table.path.to_numpy()[rows], index, dtype=object),
            "similarity": similarities.clip(-1, 1),
        }
    )


def usable_travel_times(model: Model, queries: StoredFeatures, gallery: StoredFeatures) -> TravelTimes | None:
    """The model's, if it knows a route between cameras for which both sides have times."""
    if not model.travel_times or not any(queries.table.time) or not any(gallery.table.time):
        return None
    if model.travel_times.apply_to(Sightings.of(queries.table), Sightings.of(gallery.table)):
        return model.travel_times
    log.info("The model has no travel times between these cameras, so the ranking is by looks alone.")
    return None


def _evidence(images: StoredFeatures, travel_times: TravelTimes | None) -> Evidence:
    looks = torch.from_numpy(images.embeddings)
    return Evidence(looks, Sightings.of(images.table), travel_times) if travel_times else Evidence.of_looks(looks)


def _own_tracks(queries: pd.DataFrame, gallery: pd.DataFrame) -> Callable[[slice], Tensor] | None:
    """For a block of the queries, a mask of the gallery's images that have their camera and track."""
    if not any(queries.track):
        return None
    tracks = torch.tensor(Sightings.of(pd.concat([queries, gallery]).assign(time="")).tracks)
    own, others = tracks[: len(queries), None], tracks[len(queries) :]
    return lambda block: (own[block] == others) & (own[block] >= 0)


def search_stored(
    model: Model, gallery: StoredFeatures, find: Callable[[StoredFeatures], pd.DataFrame]
) -> pd.DataFrame:
    """`find` matches in a gallery that was embedded earlier, where a match's name may by now be another image's."""
    changed: list[str] = []
    while True:
        matches = find(gallery)
        found = matches.index.unique("match_row").to_numpy()
        if not len(found) or not len(rows := changed_rows(model, gallery, found)):
            break
        if changed:  # it may be all of them, so stop finding them a few at a time
            rows = changed_rows(model, gallery, np.arange(len(gallery)))
        changed += gallery[rows].paths
        gallery = gallery[np.setdiff1d(np.arange(len(gallery)), rows)]
        if not len(gallery):
            raise InputError("Every file of the gallery has changed since it was embedded. Run `clepr embed` again.")
    if changed:
        log.warning(f"Left out, {len(changed):,} files that have changed since `clepr embed`: {some(changed)}.")
    if gone := [path for path in dict.fromkeys(matches.match) if not os.path.isfile(path)]:
        log.warning(f"{len(gone):,} matches are no longer where they were embedded: {some(gone)}.")
    return matches
