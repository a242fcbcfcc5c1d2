"""The one table that every layout becomes, in an order that no file name can steer."""

import hashlib
import os
from typing import Any

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from clepr.common.errors import InputError
from clepr.common.progress import track
from clepr.data.benchmarks import BENCHMARKS, VEHICLE_LAYOUTS, differences
from clepr.data.decode import FORMATS
from clepr.data.listing import SPLITS, Listing, split_counts

HELD_OUT_SHARE = 0.2
FEWEST_IDENTITIES_TO_SPLIT = 10


def build_manifest(found: Listing) -> pd.DataFrame:
    """The listing with each file's content hash and split, sorted by split and then by hash."""
    paths = track(found.table.path, "Reading", len(found.table))
    table = found.table.assign(hash=[_content_hash(os.path.join(found.root, path)) for path in paths])
    table = table.sort_values(["hash", "camera", "path"], ignore_index=True)
    if (table.split == "").all():
        table["split"] = _split_by_identity(table)
    present = set(table.split)
    if "train" not in present:
        raise InputError(f"The train split of {found.root} is missing.")
    if len(missing := {"query", "gallery"} - present) == 1:
        raise InputError(f"The {missing.pop()} split of {found.root} is missing: scoring needs both or neither.")
    order = np.argsort(table.split.map(SPLITS.index).to_numpy(), kind="stable")
    return table.iloc[order].reset_index(drop=True)


def summary(found: Listing, manifest: pd.DataFrame) -> dict[str, Any]:
    counts = split_counts(manifest)
    return {
        "layout": found.layout,
        "kind": _kind(found, manifest),
        "benchmark": found.benchmark,
        "splits": counts,
        "published": BENCHMARKS[found.benchmark].counts if found.benchmark else None,
        "differences": differences(found.benchmark, counts) if found.benchmark else [],
    }


def _content_hash(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ""  # decoding names it, together with the other unreadable files


def _split_by_identity(table: pd.DataFrame) -> pd.Series:
    """Hold out a seeded fifth of the identities. One image from each of their cameras is a query."""
    split = pd.Series("train", index=table.index, dtype=object)
    labelled = table[table.identity != ""]
    views = labelled.groupby("identity", sort=False).camera
    matchable = (views.nunique() if table.camera.nunique() > 1 else views.size()) > 1
    identities = matchable.index[matchable].to_numpy()
    if len(identities) < FEWEST_IDENTITIES_TO_SPLIT:
        return split
    held_out = np.random.default_rng(0).permutation(identities)[: round(HELD_OUT_SHARE * len(identities))]
    test = table[table.identity.isin(held_out)]
    shots = test.groupby(["identity", "camera"]).path
    # A camera's only shot stays in the gallery, or an identity could be left with no match.
    is_query = (shots.cumcount() == 0) & (shots.transform("size") > 1)
    is_query |= ~test.identity.duplicated() & ~is_query.groupby(test.identity).transform("any")
    split[test.index] = np.where(is_query, "query", "gallery")
    return split


def _kind(found: Listing, manifest: pd.DataFrame) -> str:
    """By the layout, or for own data by shape: people's crops are tall, and vehicles' are not."""
    if found.layout in VEHICLE_LAYOUTS:
        return "vehicle"
    if found.benchmark:
        return "person"
    shapes = []
    for path in manifest.path[:64]:
        try:
            with Image.open(found.root / path, formats=FORMATS) as image:
                turned = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
                shapes.append(image.width / image.height if turned else image.height / image.width)
        except Exception:  # decoding names it
            continue
    return "vehicle" if shapes and np.median(shapes) < 1.3 else "person"
