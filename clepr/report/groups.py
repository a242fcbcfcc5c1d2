"""Every group as a card, on pages that are small enough for a browser."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from clepr.report.site import Site, seen_by

THUMBNAILS_OF_A_GROUP, THUMBNAILS_OF_A_PAGE = 8, 2000
THUMBNAIL_PIXELS = 112 * 56


class Thumbnail(NamedTuple):
    name: str
    camera: str
    jpeg: str  # in base 64


class Card(NamedTuple):
    number: int  # as in groups.csv
    thumbnails: list[Thumbnail]
    cameras: list[Any]  # rows of `seen_by`, in order of time
    files: list[str]


@dataclass(frozen=True)
class GroupPages:
    site: Site
    pages: list[pd.DataFrame]  # the site's images on each, and whether each `is_shown`

    @classmethod
    def of(cls, site: Site) -> "GroupPages":
        images = site.images.assign(is_shown=_is_shown(site.images))
        shown = images.groupby("group").is_shown.sum()
        page_of_group = (shown.cumsum() - 1) // THUMBNAILS_OF_A_PAGE
        return cls(site, [page for _, page in images.groupby(images.group.map(page_of_group))])

    @property
    def thumbnail_size(self) -> tuple[int, int]:
        """Width and height."""
        height, width = self.site.pixels.shape[1:3]
        scale = (THUMBNAIL_PIXELS / (height * width)) ** 0.5
        return round(width * scale), round(height * scale)

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Each page's first and last group."""
        return [(page.group.min(), page.group.max()) for page in self.pages]

    def cards(self, page: int) -> Iterator[Card]:
        images = self.pages[page]
        thumbnails, cameras, files = defaultdict(list), defaultdict(list), defaultdict(list)
        for row in seen_by(images, ["group", "camera"]).itertuples():
            cameras[row.group].append(row)
        for image in images.itertuples():
            facts = image.path, image.camera, image.track and f"track {image.track}", image.time
            files[image.group].append("  ".join(filter(None, facts)))
            if image.is_shown:
                jpeg = _jpeg(self.site.pixels[image.Index], self.thumbnail_size)
                thumbnails[image.group].append(Thumbnail(image.path, image.camera, jpeg))
        return (Card(group, thumbnails[group], cameras[group], files[group]) for group in sorted(files))


def _is_shown(images: pd.DataFrame) -> pd.Series:
    """A few of each group, from as many cameras and tracks as it has, because a wrong member hides in one of those."""
    shuffled = images.sort_index()  # a set's order is by content hash
    for keys in ["group", "camera", "track"], ["group", "camera"]:
        shuffled = shuffled.iloc[np.argsort(shuffled.groupby(keys).cumcount().to_numpy(), kind="stable")]
    return shuffled.groupby("group").cumcount() < THUMBNAILS_OF_A_GROUP


def _jpeg(pixels: np.ndarray, size: tuple[int, int]) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).resize(size).save(file, "JPEG", quality=80, optimize=True)
    return base64.b64encode(file.getvalue()).decode()
