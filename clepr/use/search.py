"""Find each query's nearest images in a gallery, and say how probable each is."""

import os

import numpy as np
import pandas as pd

from clepr.common.errors import InputError, some
from clepr.common.progress import log
from clepr.labels.matching import Matches
from clepr.labels.probability import DECIMALS
from clepr.use.changes import changed_rows
from clepr.use.gallery import Images, open_gallery
from clepr.use.lazy_model import AnyModel

OF_THE_MATCH = ("camera", "track", "time", "identity")


def search(
    model: AnyModel, query: Images, gallery: Images, top: int = 10, times: bool = True, own_track: bool = False
) -> pd.DataFrame:
    """See `Model.search`. The result's `attrs["used_times"]` says whether travel times counted."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError("`top` must be a whole number of at least 1.")
    queries, images = open_gallery(model, query), open_gallery(model, gallery)
    queries.drop_changed()
    asking = queries.timed_like(images, times)

    def find() -> Matches:
        keys = zip(queries.table.camera, queries.table.track, strict=True)
        tracks = np.array([images.track_numbers.get(key, -1) if key[1] else -1 for key in keys])
        return images.matcher.matches(asking, top, tracks, own_track, model.calibration)

    found = find()
    if images.is_stored and len(changed_rows(model, images.features, np.unique(found.rows[found.rows >= 0]))):
        images.drop_changed(is_suspect=True)
        found = find()
    asked, places = (found.rows >= 0).nonzero()
    if not len(asked):
        raise InputError("The gallery holds nothing but the query's own track. --own-track lets that match.")
    matched = images.table.iloc[found.rows[asked, places]].reset_index(drop=True)
    if images.is_stored and (gone := [path for path in dict.fromkeys(matched.path) if not os.path.isfile(path)]):
        log.warning(f"{len(gone):,} matches are no longer where they were embedded: {some(gone)}.")
    if images.matcher.strangers.are_too_few:
        log.warning("The gallery has too few different images to show what a stranger is like: probabilities stay low.")
    matches = pd.DataFrame(
        {
            "query": pd.Series(queries.table.path.to_numpy()[asked], dtype=object),
            "rank": places + 1,
            "match": matched.path,
            "similarity": found.similarities[asked, places],
            "probability": found.probabilities[asked, places].astype(float).round(DECIMALS),
        }
        | {column: matched[column] for column in OF_THE_MATCH}
    )
    matches.attrs["used_times"] = bool(asking.travel_times)
    return matches
