"""Read a data set that a CSV describes."""

import csv
import io
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from clepr.common.errors import InputError, listing, suggestion
from clepr.common.progress import log
from clepr.data.listing import COLUMNS, SPLITS, Listing, table_of
from clepr.data.text import read_text

LINES_ABOVE_HEADER = 20


def read_csv_set(path: Path) -> Listing:
    root = Path(os.path.abspath(path.parent))
    rows: dict[tuple[str, str], tuple[str, str, str, str]] = {}
    missing = []
    with_camera: dict[bool, int] = {}  # the first line with one, and the first without
    for line, record in _records(path):
        where = f"{path}, line {line}"
        name, identity, camera, split = (record.get(column, "") for column in COLUMNS)
        if not name:
            raise InputError(f"{where}: `path` is empty.")
        with_camera.setdefault(bool(camera), line)
        if len(with_camera) > 1:
            raise InputError(f"{path}, line {with_camera[False]}: no camera. Give every image one, or none.")
        split = split.lower()
        if "split" in record and split not in SPLITS:
            raise InputError(f"{where}: `{split}` is not a split. {suggestion(split, SPLITS)}")
        if split == "query" and not identity:
            raise InputError(f"{where}: a query needs an identity.")
        file = _existing(root, name)
        if file is None:
            missing.append(f"line {line}: {name}")
            continue
        row = (file, _composed(identity), _composed(camera), split)
        if rows.setdefault((file, split), row) != row:
            raise InputError(f"{where}: {name} is listed before with another identity or camera.")
    if missing:
        raise InputError(listing(f"{path} names {len(missing)} files that do not exist", missing))
    if not rows:
        raise InputError(f"{path} lists no images.")
    return Listing(root, table_of(sorted(rows.values())), "csv")


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _existing(root: Path, name: str) -> str | None:
    """The file's path from `root`. Windows writes backslashes, and macOS splits accents from letters."""
    portable = name.replace("\\", "/")
    for spelling in (name, portable, _composed(portable), unicodedata.normalize("NFD", portable)):
        if os.path.isfile(file := os.path.join(root, spelling)):
            return os.path.relpath(file, root).replace(os.sep, "/")
    return None


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    lines = list(io.StringIO(read_text(path), newline=None))
    try:
        start, delimiter, header = _header(path, lines)
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            line = start + 1 + reader.line_num
            if any(cells[len(header) :]):
                raise InputError(f"{path}, line {line}: more cells than the header has. Quote the path.")
            if any(cells) and [cell.lower() for cell in cells] != header:
                yield line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}.") from None


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line with a `path` cell, and the delimiter that sets it apart."""
    for start, line in enumerate(lines[:LINES_ABOVE_HEADER]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip().lower() for cell in cells]
            if "path" in header:
                if twice := [column for column in COLUMNS if header.count(column) > 1]:
                    raise InputError(f"{path} has two `{twice[0]}` columns.")
                if others := [column for column in header if column and column not in COLUMNS]:
                    log.warning(f"{path}: not using {', '.join(others)}; columns are {', '.join(COLUMNS)}.")
                # With one column no delimiter shows, and a comma may be part of a name.
                return start, delimiter if len(header) > 1 else "\t", header
    raise InputError(f"{path} has no header with a `path` column.")
