"""From the path that a user gives to a listing of its images."""

from pathlib import Path

from clepr.common.errors import InputError, listing, within
from clepr.data.benchmarks import benchmark_folders, market_times, recognise
from clepr.data.csv_set import read_csv_set
from clepr.data.folder_set import read_folder
from clepr.data.list_layouts import read_lists
from clepr.data.listing import Listing, settle_test_split, split_counts, tidy_and_check
from clepr.data.patterns import apply_camera_pattern, apply_pattern, compiled
from clepr.data.walk import is_image
from clepr.settings.schema import DataSet


def find_set(data_set: DataSet) -> Listing:
    path = Path(data_set.path)
    _check_options(data_set)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    found = _read_file(path, data_set) if path.is_file() else _read_folder(path, data_set)
    with within(str(path)):
        if data_set.camera_pattern:
            apply_camera_pattern(found, data_set.camera_pattern)
        tidy_and_check(found)
    if found.table.empty:
        raise InputError(" ".join([f"No image of {path} is left.", *found.notes, *found.warnings]))
    settle_test_split(found)
    first = str(found.root.absolute() / found.table.path[0])
    found.benchmark = recognise(first, found.layout, split_counts(found.table))
    if found.benchmark == "Market1501" and not any(found.table.time):
        found.table["time"] = market_times(found.table)
    return found


def _check_options(data_set: DataSet) -> None:
    """No option may overrule another in silence."""
    given = [data_set.folders, data_set.camera_pattern and "camera", *compiled(data_set.pattern or "").groupindex]
    for column in ("identity", "camera"):
        if given.count(column) > 1:
            raise InputError(f"Two options give the {column} of {data_set.path}. Keep one of them.")


def _read_file(path: Path, data_set: DataSet) -> Listing:
    if is_image(path.name):
        raise InputError(f"{path} is one image. A data set is a folder or a CSV.")
    found = read_csv_set(path)
    if data_set.folders:
        raise InputError(f"`folders` is for a folder of images, and {path} is a CSV. See `pattern`.")
    if data_set.pattern:
        for column in compiled(data_set.pattern).groupindex:
            if any(found.table.get(column, "")):
                raise InputError(f"Both the pattern and a column of {path} give the {column}. Keep one of them.")
        apply_pattern(found, data_set.pattern)
    return found


def _read_folder(path: Path, data_set: DataSet) -> Listing:
    if not (data_set.folders or data_set.pattern):
        layouts = benchmark_folders(path)
        if len(layouts) > 1:
            raise InputError(listing(f"{path} holds several data sets. Name one of them", sorted(layouts)))
        for folder, layout in layouts.items():
            if layout in ("msmt17", "vehicleid"):
                return read_lists(path, folder, layout)
    return read_folder(path, data_set.folders, data_set.pattern)
