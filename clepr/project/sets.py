"""The data sets of a project that is being planned."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from clepr.data.benchmarks import BENCHMARKS
from clepr.data.find import find_set
from clepr.data.listing import Listing
from clepr.data.manifest import check_splits, kind_of
from clepr.settings.schema import NO_SOURCE, DataSet

DEMO_SETS = {name: DataSet(path=f"data/demo/{name}") for name in ("day", "dusk")}
# YAML and DVC would read these as other things than names.
RESERVED = {*DEMO_SETS, NO_SOURCE, "null", "true", "false", "yes", "no", "on", "off", "y", "n"}


@dataclass
class Sets:
    entries: dict[str, DataSet] = field(default_factory=dict)
    listings: dict[str, Listing] = field(default_factory=dict)

    def add(self, entry: DataSet, found: Listing | None = None) -> str:
        """Read the set, unless it is `found` already, and return its name."""
        entry = entry.overlay({"path": os.path.abspath(entry.path)})
        found = found or find_set(entry)
        check_splits(found)
        for name, other in self.entries.items():
            if other.path == entry.path and self.listings[name].table.equals(found.table):
                return name
        name = _name_for(entry, found)
        while name in RESERVED or name in self.entries:
            name += "_set"
        self.entries[name], self.listings[name] = entry, found
        return name

    def kind(self, name: str) -> str:
        kind, found = self.entries[name].kind, self.listings[name]
        return kind_of(found, found.table) if kind == "auto" else kind

    def is_labelled(self, name: str) -> bool:
        return len(set(self.listings[name].training_rows.identity) - {""}) > 1

    @property
    def benchmarks(self) -> dict[str, str]:
        return {found.benchmark: name for name, found in self.listings.items() if found.benchmark}


def _name_for(entry: DataSet, found: Listing) -> str:
    stem = re.sub(r"[^a-z0-9_]+", "_", (found.benchmark or Path(entry.path).stem).lower()).strip("_")
    if found.benchmark:
        return stem
    bare = stem.replace("_", "")
    if bare.startswith(tuple(name.lower() for name in BENCHMARKS)) or bare in ("market", "veri", "duke"):
        return f"own_{stem}"  # in the tables, it must not pass for the benchmark
    return stem if stem[:1].isalpha() else f"set_{stem}".rstrip("_")
