"""Read the folder layouts of the benchmarks."""

import os
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from clepr.common.errors import InputError, listing
from clepr.data.benchmarks import recognise
from clepr.data.decode import image_files, is_clutter
from clepr.data.listing import SPLITS, Listing, split_counts, table_of
from clepr.data.text import read_text

Row = tuple[str, str, str, str]
SPLIT_FOLDERS = {
    "market": ("bounding_box_train", "query", "bounding_box_test"),
    "veri": ("image_train", "image_query", "image_test"),
    "vehiclex": ("image_train",),
}
IDENTITY_AND_CAMERA = re.compile(r"(-1|\d+)_c(\d+)")
MSMT17_CAMERA = re.compile(r"[^_]+_[^_]+_(\d+)")
SEARCH_DEPTH = 4


def layout_of(folder: Path) -> str | None:
    def holds(*names: str) -> bool:
        return any(os.path.exists(os.path.join(folder, name)) for name in names)

    if holds("bounding_box_train", "bounding_box_test"):
        return "market"
    if holds("list_train.txt", "list_gallery.txt"):
        return "msmt17"
    if holds("train_test_split"):
        return "vehicleid"
    if holds("image_query", "image_test"):
        return "veri"
    if holds("image_train"):
        return "veri" if folder.name.lower().startswith("veri") else "vehiclex"
    return None


def benchmark_folders(folder: Path, depth: int = SEARCH_DEPTH) -> list[Path]:
    """The folders in a known layout, at or under `folder`."""
    if layout_of(folder):
        return [folder]
    if not depth:
        return []
    children = sorted(entry.path for entry in os.scandir(folder) if entry.is_dir() and not is_clutter(entry.name))
    found = [root for child in children for root in benchmark_folders(Path(child), depth - 1)]
    return list({root.resolve(): root for root in found}.values())


def read_layout(root: Path) -> Listing:
    layout = layout_of(root)
    assert layout
    readers = {"msmt17": _msmt17, "vehicleid": _vehicleid}
    table = table_of(list(readers[layout](root) if layout in readers else _named_files(root, layout)))
    return Listing(root, table, layout, recognise(root, layout, split_counts(table)))


def _named_files(root: Path, layout: str) -> Iterator[Row]:
    misnamed = []
    for split, folder in zip(SPLITS, SPLIT_FOLDERS[layout], strict=False):
        files = image_files(root / folder) if (root / folder).is_dir() else []
        if not files:
            raise InputError(f"The {split} split is missing: there is no image in {root / folder}.")
        for file in files:
            if not (match := IDENTITY_AND_CAMERA.match(file.rpartition("/")[2])):
                misnamed.append(root / folder / file)
            elif match[1] != "-1":  # junk
                yield f"{folder}/{file}", str(int(match[1])), str(int(match[2])), split
    if misnamed:
        raise InputError(listing("These names do not start with identity and camera, as in 0002_c1", misnamed))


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
            yield f"{folder}/{path}", f"{prefix}-{identity}", str(int(camera[1])), split


def _vehicleid(root: Path) -> Iterator[Row]:
    lists = root / "train_test_split"
    for name, identity in _listed(lists / "train_list.txt"):
        yield f"image/{name}.jpg", identity, "", "train"
    names = defaultdict(list)
    for name, identity in sorted(_listed(lists / "test_list_800.txt")):
        names[identity].append(name)
    rng = random.Random(0)
    for identity, own in names.items():
        in_gallery = rng.choice(own)
        for name in own:
            yield f"image/{name}.jpg", identity, "", "gallery" if name == in_gallery else "query"
