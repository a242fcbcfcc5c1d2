"""Read the benchmarks that describe themselves in text files: MSMT17 and VehicleID."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from clepr.common.errors import InputError
from clepr.data.listing import Listing, table_of
from clepr.data.text import read_text

Row = dict[str, str]
MSMT17_CAMERA = re.compile(r"[^_]+_[^_]+_(\d+)")


def read_lists(root: Path, folder: Path, layout: str) -> Listing:
    """`folder` is the benchmark's own, at or under `root`."""
    rows = _msmt17(folder) if layout == "msmt17" else _vehicleid(folder)
    above = folder.relative_to(root)
    return Listing(root, table_of([row | {"path": (above / row["path"]).as_posix()} for row in rows]), layout)


def _listed(path: Path) -> list[tuple[str, str]]:
    if not path.is_file():
        raise InputError(f"A split is missing: there is no {path}.")
    entries = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip():
            if not (match := re.fullmatch(r"(.*\S)\s+(\d+)", line.strip())):
                raise InputError(f"{path}, line {number}: expected a name and an identity, found {line!r}.")
            entries.append((match[1].replace("\\", "/"), str(int(match[2]))))
    return entries


def _msmt17(root: Path) -> Iterator[Row]:
    train, test = ("mask_train_v2", "mask_test_v2") if (root / "mask_train_v2").is_dir() else ("train", "test")
    for name, split in (("train", "train"), ("val", "train"), ("query", "query"), ("gallery", "gallery")):
        folder = train if split == "train" else test
        if not (root / folder).is_dir():
            raise InputError(f"The {split} split is missing: there is no {root / folder}.")
        for path, identity in _listed(root / f"list_{name}.txt"):
            if not (camera := MSMT17_CAMERA.match(PurePosixPath(path).name)):
                raise InputError(f"{root}/list_{name}.txt: no camera in the third field of {path!r}.")
            # The lists number the training and the test identities apart, both from 0.
            prefix = "train" if split == "train" else "test"
            known = {"identity": f"{prefix}-{identity}", "camera": str(int(camera[1]))}
            yield {"path": f"{folder}/{path}", "split": split} | known


def _vehicleid(root: Path) -> Iterator[Row]:
    lists = root / "train_test_split"
    for name, identity in _listed(lists / "train_list.txt"):
        yield {"path": f"image/{name}.jpg", "identity": identity, "split": "train"}
    names = defaultdict(list)
    for name, identity in sorted(_listed(lists / "test_list_800.txt")):
        names[identity].append(name)
    rng = random.Random(0)
    for identity, own in names.items():
        in_gallery = rng.choice(own)
        for name in own:
            split = "gallery" if name == in_gallery else "query"
            yield {"path": f"image/{name}.jpg", "identity": identity, "split": split}
