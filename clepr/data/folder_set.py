"""Read a data set from the names of its folders and files."""

import re
import shlex
from collections import Counter
from pathlib import Path

import pandas as pd

from clepr.common.errors import InputError, listing, some
from clepr.data.levels import CLASSES, Folders, Level, described, folders_of, level_for, levels_of, split_depth
from clepr.data.listing import SPLIT_NAMES, Listing, table_of, text_column
from clepr.data.patterns import apply_pattern, compiled
from clepr.data.walk import left_out, walk

IDENTITY_AND_CAMERA = re.compile(r"(-1|\d{1,7})_c(\d+)", re.IGNORECASE)  # a longer number is a date or a time
JUNK = "-1"  # Market-1501's identity for boxes that count neither for a match nor against one
LAYOUTS = {
    "bounding_box_train": "market",
    "bounding_box_test": "market",
    "image_test": "veri",
    "image_train": "vehiclex",
}


def read_folder(root: Path, folders: str | None = None, pattern: str | None = None) -> Listing:
    files, warnings = walk(root)
    found = Listing(root, table_of({"path": files}), f"{folders}_folders" if folders else "folder", warnings=warnings)
    if (depth := split_depth(_folders(found))) is not None:
        _read_splits(found, depth)
        _read_market_names(found, depth, needs_identity=folders != "identity" and "<identity>" not in (pattern or ""))
    levels = levels_of(_folders(found), depth)
    meanings = {depth: "split"}
    if folders:
        _check_one_class(levels, folders)
        level = level_for(folders, levels)
        if loose := [path for path in found.table.path if len(folders_of(path)) <= level.depth]:
            raise InputError(f"{len(loose):,} images of {root} lie in no {folders} folder: {some(loose)}.")
        found.table[folders] = text_column([folders_of(path)[level.depth] for path in found.table.path], found.table)
        meanings[level.depth] = folders
    if pattern:
        _keep_matching_classes(found, levels, pattern)
        apply_pattern(found, pattern)
    _drop_junk(found)
    levels = levels_of(_folders(found), depth)  # of what is left
    found.notes += [
        described(each, meanings.get(each.depth)) for each in levels if not pattern or each.depth in meanings
    ]
    if mixed := _mixed_classes(levels):
        found.warnings.append(
            f"Folders at {mixed} look like {CLASSES}, and one model cannot serve them all. Name the folder of one."
        )
    return found


def _drop_junk(found: Listing) -> None:
    if (is_junk := found.table.identity == JUNK).any():
        found.notes.append(f"Images of identity {JUNK} are junk, and are left out ({is_junk.sum():,}).")
        _keep(found, ~is_junk)


def _folders(found: Listing) -> Folders:
    counts = Counter(path.rpartition("/")[0] for path in found.table.path)
    folders: Folders = Counter()
    for folder, images in counts.items():
        folders[folders_of(f"{folder}/")] += images
    return folders


def _keep(found: Listing, is_kept: pd.Series) -> None:
    found.table = found.table[is_kept].reset_index(drop=True)


def _read_splits(found: Listing, depth: int) -> None:
    """Whatever lies beside the split folders, such as `val` or `gt_bbox`, is left out."""
    table = found.table
    places = text_column(
        ["/".join((*folders_of(path), path.rpartition("/")[2])[: depth + 1]) for path in table.path], table
    )
    names = {place: place.rpartition("/")[2].lower() for place in places.unique()}
    table["split"] = text_column([SPLIT_NAMES.get(names[place], "") for place in places], table)
    if beside := list(places[table.split == ""].unique()):
        found.warnings.append(left_out("Folders and images beside the split folders", beside))
        _keep(found, table.split != "")
    layouts = (layout for name, layout in LAYOUTS.items() if name in names.values())
    found.layout = next(layouts, "split_folders" if found.layout == "folder" else found.layout)


def _read_market_names(found: Listing, depth: int, needs_identity: bool) -> None:
    """In split folders, names such as 0002_c1… give the identity and the camera, if nearly all have that form."""
    table = found.table
    matches = [IDENTITY_AND_CAMERA.match(path.rpartition("/")[2]) for path in table.path]
    misnamed = [path for path, match in zip(table.path, matches, strict=True) if not match]
    if len(misnamed) > (len(table) / 10 if needs_identity else 0):
        if len(misnamed) < len(table):
            found.warnings.append(
                f"Names such as 0002_c1… are given no meaning, since others are not so: {some(misnamed)}."
            )
        return
    if len(sets := {folders_of(path)[:depth] for path in table.path}) > 1 and needs_identity:
        places = sorted(found.root.joinpath(*parts) for parts in sets)
        raise InputError(listing(f"{found.root} holds several data sets. Name one of them", places))
    for column, group in (("identity", 1), ("camera", 2)):
        table[column] = text_column([str(int(match[group])) if match else "" for match in matches], table)
    found.notes.append("The files' names start with the identity and the camera, as Market-1501's do.")
    if misnamed:
        found.warnings.append(left_out("Images whose names do not start as the others do, as in 0002_c1,", misnamed))
        _keep(found, table.identity != "")


def _mixed_classes(levels: list[Level]) -> Level | None:
    return next((level for level in levels if level.looks == CLASSES and len(level.names) > 1), None)


def _check_one_class(levels: list[Level], group: str) -> None:
    if mixed := _mixed_classes(levels):
        problem = f"Folders at {mixed} look like {CLASSES}, which must not be pooled"
        if not (
            above := [level for level in levels[: mixed.depth] if len(level.names) > 1 and level.looks != "splits"]
        ):
            raise InputError(f"{problem}. Name the folder of one.")
        patterns = [f"{above[0].pattern(group)}(.*/)?{re.escape(name)}/" for name in mixed.names]
        raise InputError(listing(f"{problem}. Choose one", [f"--pattern {shlex.quote(each)}" for each in patterns]))


def _keep_matching_classes(found: Listing, levels: list[Level], pattern: str) -> None:
    """A pattern must match every image, except that it may choose among a detector's classes."""
    if mixed := _mixed_classes(levels):
        table, search = found.table, compiled(pattern).search
        classes = text_column(["/".join(folders_of(path)[mixed.depth : mixed.depth + 1]) for path in table.path], table)
        chosen = set(classes[[bool(search(path)) for path in table.path]])
        if chosen and (others := sorted(set(mixed.names) - chosen)):
            found.warnings.append(left_out("Classes that the pattern does not match", others))
            _keep(found, ~classes.isin(others))
