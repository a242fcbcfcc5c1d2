"""What was found in a data set, before any image is read."""

import os
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from clepr.common.errors import InputError, some
from clepr.data.times import check_times

KNOWN = ["identity", "camera", "track", "time"]  # what can be known about an image
COLUMNS = ["path", *KNOWN, "split"]
SPLITS = ("train", "query", "gallery")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "bounding_box_train", "image_train"), "train"),
    **dict.fromkeys(("query", "queries", "probe", "image_query"), "query"),
    "gallery": "gallery",
    **dict.fromkeys(("test", "testing", "bounding_box_test", "image_test"), "test"),
}
# What trackers, spreadsheets, pandas and R write where they have no value.
PLACEHOLDERS = {"-1", "-1.0", "-", "?", "unknown", "unlabeled", "unlabelled", "unidentified", "none", "null"}
PLACEHOLDERS |= {"--", "undefined", "missing", "\\n", "na", "n/a", "<na>", "nan", "nat"}
PLACEHOLDERS |= {"#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!"}


@dataclass
class Listing:
    root: Path
    table: pd.DataFrame  # COLUMNS, all text; paths are relative to `root`, and "" means not known
    layout: str
    benchmark: str | None = None
    notes: list[str] = field(default_factory=list)  # how it was read, in plain words
    warnings: list[str] = field(default_factory=list)

    @property
    def training_rows(self) -> pd.DataFrame:
        """With those that have no split yet."""
        return self.table[self.table.split.isin(["train", ""])]

    @property
    def files(self) -> list[str]:
        return [os.path.abspath(os.path.join(self.root, path)) for path in self.table.path]


def table_of(rows: Any) -> pd.DataFrame:
    """From a dict of columns or a list of dicts, with "" for whatever is not given."""
    # Python's own strings: file names need not be valid UTF-8.
    table = pd.DataFrame(rows, dtype=object)
    return table.assign(**{name: text_column("", table) for name in COLUMNS if name not in table})[COLUMNS]


def text_column(values: Any, table: pd.DataFrame) -> pd.Series:
    return pd.Series(values, table.index, dtype=object)


def tidy(found: Listing) -> None:
    """Give each camera one spelling, and make each placeholder unknown."""
    table = found.table
    for column in KNOWN:
        if marks := [name for name in table[column].unique() if name.casefold() in PLACEHOLDERS]:
            is_marked = table[column].isin(marks)
            # Every image has a camera or none has, so those with none share one.
            table.loc[is_marked, column] = "unknown" if column == "camera" and not is_marked.all() else ""
            spelt = ", ".join(f"`{mark}`" for mark in marks)
            found.warnings.append(
                f"The {column} of {is_marked.sum():,} images is {spelt}, which is taken as not known."
            )
    for spellings in _spelt_alike(table.camera):
        table.loc[table.camera.isin(spellings), "camera"] = spellings[0]
        found.warnings.append(
            f"The cameras {some(spellings)} differ only in case, spaces or `.0`, and are taken as one."
        )


def tidy_and_check(found: Listing) -> None:
    """Also refuses what stays ambiguous."""
    tidy(found)
    check_identities(found.table.identity)
    check_times(found.table.time, found.table.camera)


def check_identities(names: pd.Series) -> None:
    for spellings in _spelt_alike(names):
        raise InputError(
            f"The identities {some(spellings)} differ only in case, spaces or `.0`. Spell them alike, or apart."
        )


def _spelt_alike(names: pd.Series) -> list[list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in names.unique():
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        spellings.setdefault(plain.removesuffix(".0"), []).append(name)  # pandas writes 7 as 7.0 beside an empty cell
    return [alike for alike in spellings.values() if len(alike) > 1]


def settle_test_split(found: Listing) -> None:
    """Beside a query, `test` is the gallery, and beside a gallery the query. Alone, it is divided later."""
    table, present = found.table, set(found.table.split)
    is_test, missing = table.split == "test", [split for split in ("query", "gallery") if split not in present]
    if len(missing) == 1:
        table.loc[is_test, "split"] = missing[0]
    elif is_test.any() and not missing:
        found.table = table[~is_test].reset_index(drop=True)
        found.warnings.append(f"Beside a query and a gallery, the images of `test` are left out ({is_test.sum():,}).")


def split_counts(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    return {
        split: {
            "images": len(rows),
            "identities": len(set(rows.identity) - {""}),
            "cameras": len(set(rows.camera) - {""}),
        }
        for split in SPLITS
        if len(rows := table[table.split == split])
    }
