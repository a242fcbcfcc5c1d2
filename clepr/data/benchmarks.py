"""The published benchmarks: how each is recognised, and what a complete copy holds."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from clepr.data.listing import SPLITS, text_column
from clepr.data.walk import is_clutter

Counts = dict[str, dict[str, Any]]
TOLERANCE = 0.1  # of each published count. A set that is further off is someone's own, in a benchmark's folders.
SEARCH_DEPTH = 4
MARKS = {
    "market": {"bounding_box_train", "bounding_box_test"},
    "msmt17": {"list_train.txt", "list_gallery.txt"},
    "vehicleid": {"train_test_split"},
    "veri": {"image_train", "image_query", "image_test"},
}
MARKET_NAME = re.compile(r"_c(\d)s(\d)_(\d+)_")
MARKET_FRAMES_A_SECOND = 25


@dataclass(frozen=True)
class Benchmark:
    layout: str
    folder: str  # a pattern for the path of its images
    counts: Counts
    kind: str = "person"


def _images(*counts: int) -> Counts:
    return {split: {"images": count} for split, count in zip(SPLITS, counts, strict=True)}


BENCHMARKS = {
    "CUHK03": Benchmark("market", r"cuhk[^/]*/labell?ed/", _images(7368, 1400, 5328)),
    "CUHK03-detected": Benchmark("market", r"cuhk[^/]*/detected/", _images(7365, 1400, 5332)),
    "Market1501": Benchmark("market", "market", _images(12936, 3368, 15913)),
    "DukeMTMC": Benchmark("market", "duke", _images(16522, 2228, 17661)),
    "PersonX": Benchmark("market", "personx", _images(9840, 5136, 30816)),
    "MSMT17": Benchmark("msmt17", "", _images(32621, 11659, 82161)),
    "VeRi776": Benchmark("veri", "", _images(37778, 1678, 11579), "vehicle"),
    "VehicleID": Benchmark("vehicleid", "", {"train": {"identities": 13164}}, "vehicle"),
    "VehicleX": Benchmark("vehiclex", "", {"train": {"identities": 1362}}, "vehicle"),
}


def benchmark_folders(folder: Path, depth: int = SEARCH_DEPTH) -> dict[Path, str]:
    """The folders in a benchmark's layout, at or under `folder`, each with the name of that layout."""
    entries = [entry for entry in os.scandir(folder) if not is_clutter(entry.name)]
    for layout, marks in MARKS.items():
        if any(entry.name in marks for entry in entries):
            return {folder: layout}
    children = sorted(entry.path for entry in entries if depth and os.path.isdir(entry.path))
    found = [pair for child in children for pair in benchmark_folders(Path(child), depth - 1).items()]
    return dict({root.resolve(): (root, layout) for root, layout in reversed(found)}.values())


def recognise(an_image: str, layout: str, found: Counts) -> str | None:
    """By its counts. Where two benchmarks are that near, a complete copy decides, or else the folders' names."""

    def is_near(name: str) -> bool:
        return all(abs(own - published) <= TOLERANCE * published for *_, own, published in _compared(name, found))

    near = [name for name, benchmark in BENCHMARKS.items() if benchmark.layout == layout and is_near(name)]
    complete = [name for name in near if not differences(name, found)]
    last_folders = "/".join(Path(an_image).parts[-4:]).lower()
    named = [name for name in near if re.search(BENCHMARKS[name].folder, last_folders)]
    return next(iter(complete + named + near), None)


def differences(benchmark: str, found: Counts) -> list[str]:
    return [
        f"{split}: {own:,} {what} found, {published:,} published"
        for split, what, own, published in _compared(benchmark, found)
        if own != published
    ]


def _compared(benchmark: str, found: Counts) -> list[tuple[str, str, int, int]]:
    return [
        (split, what, found.get(split, {}).get(what, 0), published)
        for split, counts in BENCHMARKS[benchmark].counts.items()
        for what, published in counts.items()
    ]


def market_times(table: pd.DataFrame) -> pd.Series:
    """From names such as 0002_c1s1_000451_03: camera, sequence, frame. A camera's sequences follow one another."""
    matches = [MARKET_NAME.search(path.rpartition("/")[2]) for path in table.path]
    if not all(matches):
        return table.time
    shots = pd.DataFrame([match.groups() for match in matches if match], columns=["camera", "sequence", "frame"])
    shots = shots.astype(int)
    lengths = shots.groupby(["camera", "sequence"]).frame.max()
    starts = (lengths.groupby("camera").cumsum() - lengths).rename("start")
    frames = shots.frame + shots.join(starts, on=["camera", "sequence"]).start
    return text_column([f"{frame / MARKET_FRAMES_A_SECOND:.2f}" for frame in frames], table)
