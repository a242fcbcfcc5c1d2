"""The published benchmarks: how each is recognised, and what a complete copy holds."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clepr.data.listing import SPLITS

Counts = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Benchmark:
    layout: str
    folder: str  # a pattern for the last two folders of its path
    counts: Counts


def _images(*counts: int) -> Counts:
    return {split: {"images": count} for split, count in zip(SPLITS, counts, strict=True)}


BENCHMARKS = {
    "CUHK03": Benchmark("market", r"cuhk[^/]*/labell?ed$", _images(7368, 1400, 5328)),
    "CUHK03-detected": Benchmark("market", r"cuhk[^/]*/detected$", _images(7365, 1400, 5332)),
    "Market1501": Benchmark("market", r"market[^/]*$", _images(12936, 3368, 15913)),
    "DukeMTMC": Benchmark("market", r"duke[^/]*$", _images(16522, 2228, 17661)),
    "PersonX": Benchmark("market", r"personx", _images(9840, 5136, 30816)),
    "MSMT17": Benchmark("msmt17", "", _images(32621, 11659, 82161)),
    "VeRi776": Benchmark("veri", "", _images(37778, 1678, 11579)),
    "VehicleID": Benchmark("vehicleid", "", {"train": {"identities": 13164}}),
    "VehicleX": Benchmark("vehiclex", "", {"train": {"identities": 1362}}),
}
VEHICLE_LAYOUTS = ("veri", "vehicleid", "vehiclex")


def recognise(root: Path, layout: str, found: Counts) -> str | None:
    """By its counts if it is complete, else by its folder's name."""
    candidates = [name for name, benchmark in BENCHMARKS.items() if benchmark.layout == layout]
    folders = "/".join(root.absolute().parts[-2:]).lower()
    complete = [name for name in candidates if not differences(name, found)]
    named = [name for name in candidates if re.search(BENCHMARKS[name].folder, folders)]
    return next(iter(complete + named), None)


def differences(benchmark: str, found: Counts) -> list[str]:
    return [
        f"{split}: {found.get(split, {}).get(what, 0):,} {what} found, {count:,} published"
        for split, counts in BENCHMARKS[benchmark].counts.items()
        for what, count in counts.items()
        if found.get(split, {}).get(what) != count
    ]
