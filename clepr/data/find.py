"""From the path that a user gives to a listing of its images."""

import dataclasses
import re
from pathlib import Path

from clepr.common.errors import InputError, listing
from clepr.data.csv_set import read_csv_set
from clepr.data.decode import image_files, is_image
from clepr.data.layouts import benchmark_folders, read_layout
from clepr.data.listing import SPLITS, Listing, table_of


def find_set(path: Path, folders: str | None = None, camera_pattern: str | None = None) -> Listing:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file():
        if is_image(path.name):
            raise InputError(f"{path} is one image. A data set is a folder or a CSV.")
        if folders:
            raise InputError(f"`folders` is for a folder of images, and {path} is a file.")
        found = read_csv_set(path)
    elif not folders and (roots := benchmark_folders(path)):
        if len(roots) > 1:
            raise InputError(listing(f"{path} holds several data sets. Name one of them", roots))
        found = read_layout(roots[0])
    else:
        found = _read_folder(path, folders)
    return _with_cameras(found, camera_pattern) if camera_pattern else found


def images_in(folder: Path) -> list[str]:
    if not (files := image_files(folder)):
        raise InputError(f"{folder} holds no JPEG, PNG, BMP, WebP or TIFF image.")
    return files


def _read_folder(root: Path, folders: str | None) -> Listing:
    files = images_in(root)
    if not folders:
        return Listing(root, table_of([(file, "", "", "") for file in files]), "folder")
    tops = {file.partition("/")[0].lower() for file in files}
    has_splits = not tops.isdisjoint(SPLITS)
    if has_splits and (others := tops - set(SPLITS if folders == "identity" else ["train"])):
        raise InputError(
            listing(
                f"{root} has split folders. Splits are train and, with identities, query and gallery, but not",
                sorted(others),
            )
        )
    rows, loose = [], []
    for file in files:
        parts = file.split("/")
        split = parts.pop(0).lower() if has_splits else ""
        if len(parts) == 1:
            loose.append(root / file)
        identity, camera = (parts[0], "") if folders == "identity" else ("", parts[0])
        rows.append((file, identity, camera, split))
    if loose:
        raise InputError(listing(f"These images lie in no {folders} folder", loose))
    return Listing(root, table_of(rows), f"{folders}_folders")


def _with_cameras(found: Listing, camera_pattern: str) -> Listing:
    try:
        pattern = re.compile(camera_pattern)
    except re.error as error:
        raise InputError(f"The camera pattern `{camera_pattern}` is no regular expression: {error}.") from None
    if pattern.groups != 1:
        raise InputError(rf"The camera pattern `{camera_pattern}` needs one group, as in `cam(\d+)`.")
    matches = [pattern.search(path.rpartition("/")[2]) for path in found.table.path]
    cameras = [match[1] if match else None for match in matches]
    if unmatched := [path for path, camera in zip(found.table.path, cameras, strict=True) if not camera]:
        heading = f"The camera pattern `{camera_pattern}` misses {len(unmatched)} names, such as"
        raise InputError(listing(heading, unmatched[:5]))
    return dataclasses.replace(found, table=found.table.assign(camera=cameras))
