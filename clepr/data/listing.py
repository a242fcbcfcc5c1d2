"""What was found in a data set, before any image is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

COLUMNS = ["path", "identity", "camera", "split"]
SPLITS = ("train", "query", "gallery")


@dataclass(frozen=True)
class Listing:
    root: Path
    table: pd.DataFrame  # COLUMNS, all text; paths are relative to `root`, and "" means not known
    layout: str
    benchmark: str | None = None

    @property
    def training_rows(self) -> pd.DataFrame:
        """With those that have no split yet."""
        return self.table[self.table.split.isin(["train", ""])]


def table_of(rows: list[tuple[str, str, str, str]]) -> pd.DataFrame:
    # Python's own strings: file names need not be valid UTF-8.
    return pd.DataFrame(rows, columns=COLUMNS, dtype=object)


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


def linked_folders(found: Listing) -> list[str]:
    """Where the links to folders inside a set lead. DVC does not follow them by itself."""
    holding = {path.rpartition("/")[0] for path in found.table.path}
    folders = {found.root / above for folder in holding for above in Path(folder, "file").parents[:-1]}
    return sorted({str(folder.resolve()) for folder in folders if folder.is_symlink()})
