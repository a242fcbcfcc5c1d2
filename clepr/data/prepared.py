"""A prepared set: its manifest, and its images decoded once into one array."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clepr.common.files import read_json
from clepr.data.sightings import Sightings, codes


@dataclass(frozen=True)
class Prepared:
    manifest: pd.DataFrame
    pixels: np.ndarray  # (images, height, width, 3) bytes, memory-mapped, in the manifest's order
    summary: dict[str, Any]

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[2]

    @property
    def has_test(self) -> bool:
        return is_scorable(self.summary["splits"])

    @property
    def extent(self) -> tuple[tuple[int, int], int, int]:
        """The image size, and the numbers of images to train on and to score."""
        trained = int((self.manifest.split == "train").sum())
        return self.size, trained, len(self) - trained if self.has_test else 0

    @property
    def grouped_split(self) -> str:
        """The split that the pipeline sorts into groups."""
        return "train" if "train" in self.summary["splits"] else "gallery"

    @property
    def identities(self) -> np.ndarray:
        return codes(self.manifest.identity)

    @property
    def sightings(self) -> Sightings:
        return Sightings.of(self.manifest)

    def __len__(self) -> int:
        return len(self.manifest)

    def split(self, name: str) -> "Prepared":
        rows = np.flatnonzero(self.manifest.split == name)
        span = slice(rows[0], rows[-1] + 1) if len(rows) else slice(0)
        return Prepared(self.manifest[span].reset_index(drop=True), self.pixels[span], self.summary)


def is_scorable(splits: dict[str, dict[str, int]]) -> bool:
    return all(splits.get(split, {}).get("identities") for split in ("query", "gallery"))


def open_prepared(folder: Path) -> Prepared:
    manifest = pd.read_csv(folder / "manifest.csv", dtype=object, na_filter=False, encoding_errors="surrogateescape")
    # A set that an older release prepared lacks these.
    manifest = manifest.assign(**{column: "" for column in ("track", "time", "picture") if column not in manifest})
    return Prepared(manifest, np.load(folder / "images.npy", mmap_mode="r"), read_json(folder / "summary.json"))
