"""Check a data set, and decode it once."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clepr.common.files import atomic, write_json, write_text
from clepr.common.progress import log, track
from clepr.common.threads import blocks
from clepr.data.decode import decode_batches, picture_hashes
from clepr.data.listing import COLUMNS, Listing
from clepr.data.manifest import build_manifest, summary
from clepr.settings.schema import Size, Sizes

BATCH = 128


def prepare(found: Listing, kind: str, sizes: Sizes, folder: Path) -> None:
    manifest = build_manifest(found)
    about: dict[str, Any] = summary(found, manifest) | ({} if kind == "auto" else {"kind": kind})
    size = getattr(sizes, about["kind"])
    counts = ", ".join(f"{split['images']:,} {name}" for name, split in about["splits"].items())
    log.info(f"{found.benchmark or 'Own data'}: {counts} images, resized to {size[0]}×{size[1]}")
    for warning in (
        *found.warnings,
        *(f"This copy of {found.benchmark} differs. {each}" for each in about["differences"]),
    ):
        log.warning(warning)
    if not any(manifest.camera):
        log.info("No cameras: camera-aware steps are off, and scoring excludes only copies of the query's own file.")
    _write(folder, manifest, found.root, size, about)


def prepare_empty(sizes: Sizes, folder: Path) -> None:
    about: dict[str, Any] = {"layout": "none", "kind": "person", "benchmark": None, "splits": {}, "differences": []}
    _write(folder, pd.DataFrame(columns=[*COLUMNS, "hash"]), folder, sizes.person, about)


def _write(folder: Path, manifest: pd.DataFrame, root: Path, size: Size, about: dict[str, Any]) -> None:
    paths = [f"{root}/{path}" for path in manifest.path]
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(paths), *size, 3)}
    pictures: list[str] = []
    # Plain writes: through a memory map, a full disk is a bus error and not a message.
    with atomic(folder / "images.npy") as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for batch in track(decode_batches(paths, size, BATCH), "Decoding", len(blocks(len(paths), BATCH))):
            file.write(batch.data)
            pictures += picture_hashes(batch)
    # Only quotes keep a carriage return in a name from ending the row.
    write_text(
        folder / "manifest.csv",
        manifest.assign(picture=pictures).to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_ALL),
    )
    write_json(folder / "summary.json", about)
