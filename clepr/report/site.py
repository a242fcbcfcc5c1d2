"""What was read of a site, and who was seen there."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from clepr.common.errors import printable
from clepr.data.prepared import Prepared
from clepr.data.times import seconds
from clepr.labels.partitions import with_singletons


@dataclass(frozen=True)
class Site:
    """The images that the pipeline sorted into groups."""

    split: str
    images: pd.DataFrame  # the manifest and each image's `group`, in order of time; the index is the row of `pixels`
    pixels: np.ndarray

    def counts(self) -> dict[str, int]:
        groups = self.images.groupby("group")
        return {
            "images": len(self.images),
            "groups": groups.ngroups,
            "in_several_cameras": int((groups.camera.nunique() > 1).sum()),
            "of_one_image": int((groups.size() == 1).sum()),
            "cameras": len(set(self.images.camera) - {""}),
            "tracked": int((self.images.track != "").sum()),
            "timed": int((self.images.time != "").sum()),
            "labelled": int((self.images.identity != "").sum()),
            "identities": len(set(self.images.identity) - {""}),
        }

    def by_camera(self) -> pd.DataFrame:
        """A row for each camera, and only the columns that are known."""
        table = seen_by(self.images, ["camera"])
        columns = ["camera", "images", "tracks", "groups", "first", "last"]
        return table[[column for column in columns if table[column].map(bool).any()]]


def seen_by(images: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """For each value of the `keys`: how much was seen, and the `first` and `last` time as the user wrote them."""
    known = images.assign(**{column: images[column].where(images[column] != "") for column in ("track", "time")})
    counts = {"images": ("path", "size"), "tracks": ("track", "nunique"), "groups": ("group", "nunique")}
    table = known.groupby(keys, sort=False).agg(**counts, first=("time", "first"), last=("time", "last"))
    return table.fillna("").reset_index()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def read_site(target: Prepared, groups_file: Path) -> Site:
    data = target.split(target.grouped_split)
    groups = pd.read_csv(groups_file, usecols=["group"], encoding_errors="replace").group.fillna(-1).to_numpy(int)
    texts = {column: data.manifest[column].map(printable) for column in ("path", "camera", "track")}
    images = data.manifest.assign(**texts, group=with_singletons(groups), seconds=seconds(data.manifest.time))
    return Site(target.grouped_split, images.sort_values(["seconds", "camera", "path"]), data.pixels)
