"""A prepared set on disk: its manifest, and its images decoded once into one array."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clepr.common.errors import InputError
from clepr.common.files import atomic, read_json, write_json, write_text
from clepr.common.progress import log, track
from clepr.common.threads import blocks
from clepr.data.decode import decode_batches
from clepr.data.find import find_set
from clepr.data.listing import COLUMNS
from clepr.data.manifest import build_manifest, summary
from clepr.settings.schema import DataSet, Size, Sizes

BATCH = 128


@dataclass(frozen=True)
class Prepared:
    manifest: pd.DataFrame
    pixels: np.ndarray  # (images, height, width, 3) bytes, memory-mapped, in the manifest's order
    summary: dict[str, Any]

    @property
    def size(self) -> Size:
        return self.pixels.shape[1], self.pixels.shape[2]

    @property
    def has_test(self) -> bool:
        return "query" in self.summary["splits"]

    def __len__(self) -> int:
        return len(self.manifest)

    def split(self, name: str) -> "Prepared":
        rows = np.flatnonzero(self.manifest.split == name)
        span = slice(rows[0], rows[-1] + 1) if len(rows) else slice(0)
        return Prepared(self.manifest[span].reset_index(drop=True), self.pixels[span], self.summary)

    def codes(self, column: str) -> np.ndarray:
        """Identities or cameras numbered as they appear, so that names do not matter; -1 if not known."""
        values = self.manifest[column]
        return pd.factorize(values.where(values != ""))[0]


def prepare(data_set: DataSet, sizes: Sizes, folder: Path) -> None:
    found = find_set(Path(data_set.path), data_set.folders, data_set.camera_pattern)
    if found.layout == "csv":
        _check_watched(data_set, [found.root / path for path in found.table.path])
    manifest = build_manifest(found)
    facts = summary(found, manifest)
    if data_set.kind != "auto":
        facts["kind"] = data_set.kind
    size = getattr(sizes, facts["kind"])
    counts = ", ".join(f"{split['images']:,} {name}" for name, split in facts["splits"].items())
    log.info(f"{found.benchmark or found.layout}: {counts} images, resized to {size[0]}×{size[1]}")
    for difference in facts["differences"]:
        log.warning(f"This copy of {found.benchmark} differs. {difference}")
    if not facts["splits"]["train"]["cameras"]:
        log.info("No cameras: camera-aware steps are off, and scoring excludes only a query's own file.")
    _write(folder, manifest, found.root, size, facts)


def prepare_empty(sizes: Sizes, folder: Path) -> None:
    facts: dict[str, Any] = {"layout": "none", "kind": "person", "benchmark": None, "splits": {}, "differences": []}
    _write(folder, pd.DataFrame(columns=[*COLUMNS, "hash"]), folder, sizes.person, facts)


def open_prepared(folder: Path) -> Prepared:
    manifest = pd.read_csv(folder / "manifest.csv", dtype=object, na_filter=False, encoding_errors="surrogateescape")
    return Prepared(manifest, np.load(folder / "images.npy", mmap_mode="r"), read_json(folder / "summary.json"))


def _check_watched(data_set: DataSet, files: list[Path]) -> None:
    """DVC must see every image, or a changed one would leave a stale result."""
    if data_set.images is None:
        raise InputError(f"{data_set.path} is a CSV: list it under `csv_sets`, with its `images` folder.")
    watched = os.path.join(os.path.abspath(data_set.images), "")
    for file in files:
        if not os.path.abspath(file).startswith(watched):
            raise InputError(f"{data_set.path} names {file}, outside its `images` folder {data_set.images}.")


def _write(folder: Path, manifest: pd.DataFrame, root: Path, size: Size, facts: dict[str, Any]) -> None:
    paths = [f"{root}/{path}" for path in manifest.path]
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(paths), *size, 3)}
    # Plain writes: through a memory map, a full disk is a bus error and not a message.
    with atomic(folder / "images.npy") as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for batch in track(decode_batches(paths, size, BATCH), "Decoding", len(blocks(len(paths), BATCH))):
            file.write(batch.data)
    write_text(folder / "manifest.csv", manifest.to_csv(index=False, lineterminator="\n"))
    write_json(folder / "summary.json", facts)
