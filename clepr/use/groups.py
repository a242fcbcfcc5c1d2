"""Sort images into groups of one identity, and say where each group was seen."""

import pandas as pd

from clepr.common.errors import InputError
from clepr.data.times import seconds
from clepr.use.gallery import Images, open_gallery
from clepr.use.lazy_model import AnyModel
from clepr.use.partition import find_groups

VISIT_GAP = 300  # seconds
SEEN = ["camera", "track", "time"]


def group(model: AnyModel, images: Images, times: bool = True) -> pd.DataFrame:
    """See `Model.group`."""
    gallery = open_gallery(model, images)
    gallery.drop_changed()
    features = gallery.features
    groups = find_groups(features.embeddings, model.threshold, features.table, model.travel_times if times else None)
    return features.table.assign(group=groups)[["path", "group", *SEEN]]


def visits(groups: pd.DataFrame, gap: float = VISIT_GAP) -> pd.DataFrame:
    """From what `model.group` gives: `group`, `camera`, the `first` and `last` time, and the count of `images`.

    A visit ends when its camera has not seen the group for `gap` seconds, but never within a track.
    A group's images with no time make one row for each camera.
    """
    if missing := [column for column in ("group", *SEEN) if column not in groups]:
        raise InputError(f"Give the DataFrame of `model.group`. This one has no `{missing[0]}`.")
    table = groups.reset_index(drop=True).assign(seconds=seconds(groups.time))
    table = table.sort_values(["group", "camera", "seconds"])
    place = [table.group, table.camera]
    track_ends = table.seconds.groupby([*place, table.track]).transform("max")
    ends = track_ends.where(table.track != "", table.seconds)
    goes_on = table.seconds - ends.groupby(place).cummax().groupby(place).shift() <= gap
    number = (~goes_on).cumsum().where(table.seconds.notna(), -1).rename("visit")
    found = table.groupby([*place, number]).agg(
        first=("time", "first"), last=("time", "last"), images=("time", "size"), start=("seconds", "min")
    )
    found = found.reset_index().sort_values(["group", "start", "camera"], ignore_index=True)
    return found[["group", "camera", "first", "last", "images"]]
