"""Find each query's nearest images in a gallery."""

import os

import numpy as np
import pandas as pd
import torch

from clepr.common.errors import InputError, some
from clepr.common.progress import log
from clepr.labels.neighbours import highest_products
from clepr.models.feature_file import StoredFeatures
from clepr.use.model import Model
from clepr.use.sources import changed_rows


def search(queries: StoredFeatures, gallery: StoredFeatures, top: int) -> pd.DataFrame:
    """`query`, `rank`, `match` and `similarity`, indexed by the rows of both. The search is exact."""
    top = min(top, len(gallery))
    similarities, found = highest_products(
        torch.from_numpy(queries.embeddings), torch.from_numpy(gallery.embeddings), top
    )
    asked, rows = np.arange(len(queries)).repeat(top), found.numpy().ravel()
    index = pd.MultiIndex.from_arrays([asked, rows], names=["query_row", "match_row"])
    return pd.DataFrame(
        {
            "query": pd.Series(queries.table.path.to_numpy()[asked], index, dtype=object),
            "rank": np.tile(np.arange(1, top + 1), len(queries)),
            "match": pd.Series(gallery.table.path.to_numpy()[rows], index, dtype=object),
            "similarity": similarities.numpy().ravel().clip(-1, 1),
        }
    )


def search_stored(model: Model, queries: StoredFeatures, gallery: StoredFeatures, top: int) -> pd.DataFrame:
    """The same in a gallery that was embedded earlier, where a match's name may by now be another image's."""
    changed: list[str] = []
    while True:
        matches = search(queries, gallery, top)
        if not len(rows := changed_rows(model, gallery, matches.index.unique("match_row").to_numpy())):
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
