"""The one table that every layout becomes, in an order that no file name can steer."""

from typing import Any

import numpy as np
import pandas as pd
from PIL import ExifTags

from clepr.common.errors import InputError
from clepr.common.files import file_hash
from clepr.common.progress import track
from clepr.data.benchmarks import BENCHMARKS, differences
from clepr.data.decode import open_image
from clepr.data.listing import SPLITS, Listing, split_counts, text_column

HELD_OUT_SHARE = 0.2
FEWEST_IDENTITIES_TO_SPLIT = 10
SHAPES_SAMPLED = 64


def build_manifest(found: Listing) -> pd.DataFrame:
    """The listing with each file's content hash and split, sorted by split and then by hash."""
    check_splits(found)
    hashes = [file_hash(file) for file in track(found.files, "Reading", len(found.table))]
    table = found.table.assign(hash=text_column(hashes, found.table))
    table["picture"] = table.hash  # the same for two copies of an image; decoding them finds more
    table = table.sort_values(["hash", "camera", "path"], ignore_index=True)
    if (table.split == "").all():
        table["split"] = text_column(np.where(table.identity.isin(_held_out(table)), "test", "train"), table)
    test = table[table.split == "test"]
    table.loc[test.index, "split"] = np.where(_is_query(test), "query", "gallery")
    order = np.argsort(table.split.map(SPLITS.index).to_numpy(), kind="stable")
    return table.iloc[order].reset_index(drop=True)


def check_splits(found: Listing) -> None:
    labelled = set(found.table.split[found.table.identity != ""])
    if len(missing := {"query", "gallery"} - set(found.table.split)) == 1 and labelled & {"query", "gallery"}:
        raise InputError(f"The {missing.pop()} split of {found.root} is missing: scoring needs both or neither.")


def summary(found: Listing, manifest: pd.DataFrame) -> dict[str, Any]:
    """It names no file, because it ends up in results that are shared."""
    counts = split_counts(manifest)
    return {
        "layout": found.layout,
        "kind": kind_of(found, manifest),
        "benchmark": found.benchmark,
        "splits": counts,
        "tracks": len(manifest[manifest.track != ""].groupby(["camera", "track"])),
        "timed_images": int((manifest.time != "").sum()),
        "published": BENCHMARKS[found.benchmark].counts if found.benchmark else None,
        "differences": differences(found.benchmark, counts) if found.benchmark else [],
    }


def seen_in_training(manifest: pd.DataFrame, *other_training: pd.DataFrame) -> dict[str, int]:
    """How much of the test split is trained on too, which makes the scores flatter. Only counts above 0."""
    train, test = manifest[manifest.split == "train"], manifest[manifest.split != "train"]
    trained = {each for table in (train, *other_training) for each in table.picture} - {""}
    counts = {
        "test_images_in_training": int(test.picture.isin(trained).sum()),
        "test_identities_in_training": len(set(test.identity) & set(train.identity) - {""}),
    }
    return {name: count for name, count in counts.items() if count}


def flattery_warning(seen: dict[str, int]) -> str:
    counts = " and ".join(f"{count:,} test {name.split('_')[1]}" for name, count in seen.items())
    return f"{counts} are in the training data too, so the scores flatter."


def _held_out(table: pd.DataFrame) -> np.ndarray:
    """A seeded fifth of the identities that can be matched, or none where they are few."""
    views = table[table.identity != ""].groupby("identity", sort=False).camera
    matchable = (views.nunique() if table.camera.nunique() > 1 else views.size()) > 1
    identities = np.random.default_rng(0).permutation(matchable.index[matchable].to_numpy(copy=True))
    return identities[: round(HELD_OUT_SHARE * len(identities)) if len(identities) >= FEWEST_IDENTITIES_TO_SPLIT else 0]


def _is_query(test: pd.DataFrame) -> pd.Series:
    """One image of an identity from each of its cameras."""
    shots = test.groupby(["identity", "camera"]).path
    # A camera's only shot stays in the gallery, or an identity could be left with no match.
    is_query = (shots.cumcount() == 0) & (shots.transform("size") > 1)
    is_query |= ~test.identity.duplicated() & ~is_query.groupby(test.identity).transform("any")
    return is_query & (test.identity != "") & test.identity.duplicated(keep=False)


def kind_of(found: Listing, table: pd.DataFrame) -> str:
    """The benchmark's, or for own data by the shape of the table's first crops: only people's are tall."""
    if found.benchmark:
        return BENCHMARKS[found.benchmark].kind
    shapes = []
    for path in table.path[:SHAPES_SAMPLED]:
        try:
            with open_image(found.root / path) as image:
                turned = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
                shapes.append(image.width / image.height if turned else image.height / image.width)
        except Exception:  # decoding names it
            continue
    return "vehicle" if shapes and np.median(shapes) < 1.3 else "person"
