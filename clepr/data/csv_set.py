"""Read a data set that a CSV describes."""

import csv
import io
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from clepr.common.errors import InputError, listing, some, suggestion, within
from clepr.data.listing import COLUMNS, PLACEHOLDERS, SPLIT_NAMES, Listing, table_of
from clepr.data.text import read_text
from clepr.data.times import parse_time
from clepr.data.walk import is_image

LINES_ABOVE_HEADER = 20
DELIMITERS = ",;\t|"
UNUSED_SPLITS = ("val", "valid", "validation")
Record = dict[str, str]


def read_csv_set(path: Path, to_embed: bool = False) -> Listing:
    """A list `to_embed` has each image once whatever its split, and may name files that are missing."""
    found = Listing(Path(os.path.abspath(path.parent)), table_of({"path": []}), "csv")
    records = dict(_records(path, found.warnings))
    if not records:
        raise InputError(f"{path} lists no images.")
    given = {column for record in records.values() for column, cell in record.items() if cell}
    if to_embed:
        given -= {"split", "time"}
    rows: dict[tuple[str, str], Record] = {}
    missing = []
    for line, record in records.items():
        with within(f"{path}, line {line}"):
            row = _checked(record, given)
            if not (file := _existing(found.root, row["path"])):
                missing.append(f"line {line}: {(file := row['path'])}")
            if rows.setdefault((file, row["split"]), row := row | {"path": file}) != row:
                raise InputError(f"{file} is listed before with another identity, camera, track or time.")
    if len(missing) >= (len(records) if to_embed else 1):
        raise InputError(listing(f"{path} names {len(missing)} files that do not exist", missing))
    used = [row for (_, split), row in sorted(rows.items()) if split not in UNUSED_SPLITS]
    if len(used) < len(rows):
        found.warnings.append(
            f"Images for validation are left out ({len(rows) - len(used):,}): nothing picks an epoch."
        )
    found.table = table_of(used)
    return found


def _checked(record: Record, given: set[str]) -> Record:
    """`given` has the columns that any row fills."""
    row = {column: unicodedata.normalize("NFC", record.get(column, "")) for column in COLUMNS}
    row["path"], split = record["path"], row["split"].lower() if "split" in given else ""
    for column in ("path", "camera", "split"):
        if not row[column] and (column in given or column == "path"):
            raise InputError(f"no {column}: the cell is empty. Give every image one, or none.")
    if split and split not in (*SPLIT_NAMES, *UNUSED_SPLITS):
        raise InputError(f"`{split}` is not a split. {suggestion(split, ('train', 'query', 'gallery', 'test'))}")
    row["split"] = SPLIT_NAMES.get(split, split)
    if row["split"] == "query" and not row["identity"]:
        raise InputError("a query needs an identity.")
    if "time" in given and row["time"] and row["time"].casefold() not in PLACEHOLDERS:
        parse_time(row["time"])
    return row


def _existing(root: Path, name: str) -> str | None:
    """The file's path from `root`. Windows writes backslashes, and macOS splits accents from letters."""
    portable = name.replace("\\", "/")
    for spelling in (name, portable, unicodedata.normalize("NFC", portable), unicodedata.normalize("NFD", portable)):
        if os.path.isfile(file := os.path.join(root, spelling)):
            return os.path.relpath(file, root).replace(os.sep, "/")
    return None


def _records(path: Path, warnings: list[str]) -> Iterator[tuple[int, Record]]:
    """Each row by its first line."""
    lines = list(io.StringIO(read_text(path) + "\n", newline=None))  # so that a quote in the last row shows too
    start, delimiter, header = _header(path, lines)
    if others := [column for column in header if column and column not in COLUMNS]:
        warnings.append(f"{path}: not using {some(others)}. The columns that count are {', '.join(COLUMNS)}.")
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    while True:
        line = start + reader.line_num + 2
        with within(f"{path}, line {line}", csv.Error):
            if (cells := next(reader, None)) is None:
                return
            _check_quotes(cells, header, delimiter)
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise InputError("more cells than the header has. Quote the path.")
        if any(cells) and [cell.lower() for cell in cells] != header:
            yield line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))


def _check_quotes(cells: list[str], header: list[str], delimiter: str) -> None:
    """A cell runs over several lines only if a quote opens it. That is meant in a note, and never elsewhere."""
    for column, cell in zip(header, cells, strict=False):
        further = [part.strip() for line in cell.split("\n")[1:] for part in line.split(delimiter)]
        holds_rows = len(cells) < len(header) or any(is_image(os.path.basename(part)) for part in further)
        if further and (column in COLUMNS or holds_rows):
            raise InputError(f"a quote in `{column}` is not closed on this line, and would swallow the next rows.")


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Of the first lines with a `path` cell, the one with most known columns, and its delimiter."""
    with within(f"{path} is not a CSV file", csv.Error):
        tries = [
            (start, delimiter, [cell.strip().lower() for cell in cells])
            for start, line in enumerate(lines[:LINES_ABOVE_HEADER])
            for delimiter in DELIMITERS
            for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        ]
    if not (headers := [each for each in tries if "path" in each[2]]):
        raise InputError(f"{path} has no header with a `path` column.")
    start, delimiter, header = max(headers, key=lambda each: len(set(each[2]) & set(COLUMNS)))
    if twice := [column for column in COLUMNS if header.count(column) > 1]:
        raise InputError(f"{path} has two `{twice[0]}` columns.")
    # With one column no delimiter shows, and a comma may be part of a name.
    return start, delimiter if len(header) > 1 else "\t", header
