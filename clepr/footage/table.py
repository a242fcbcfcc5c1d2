"""`crops.csv`, read and written so that all that a user added to it survives."""

import csv
import io
from pathlib import Path

from clepr.common.errors import InputError
from clepr.common.files import write_text
from clepr.data.text import read_text

COLUMNS = ("path", "camera", "track", "time")
Row = list[str]


class Table:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path) if path.exists() and path.stat().st_size else ",".join(COLUMNS)
        self.delimiter, self.above_header, self.header, self.rows = self._parse(text)
        width = max(map(len, [self.header, *self.rows]))
        self.header += [""] * (width - len(self.header))
        self.header += [column for column in COLUMNS if column not in _names(self.header)]
        for row in self.rows:
            row += [""] * (len(self.header) - len(row))
        self.place = {column: _names(self.header).index(column) for column in COLUMNS}

    def _parse(self, text: str) -> tuple[str, list[Row], Row, list[Row]]:
        # A spreadsheet may have saved it with another delimiter, and with a title above the header.
        for delimiter in ",;\t|":
            try:
                rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            for number, row in enumerate(rows):
                if "path" in _names(row):
                    return delimiter, rows[:number], row, [row for row in rows[number + 1 :] if any(row)]
        raise InputError(f"{self.path} has no header with a `path` column. Mend it, or choose another --out.")

    def get(self, row: Row, column: str) -> str:
        cell = row[self.place[column]].strip()
        return cell.replace("\\", "/").removeprefix("./") if column == "path" else cell

    def set(self, row: Row, **cells: str) -> None:
        for column, cell in cells.items():
            row[self.place[column]] = cell

    def append(self, **cells: str) -> None:
        self.rows.append([""] * len(self.header))
        self.set(self.rows[-1], **cells)

    def has_notes(self, row: Row) -> bool:
        """Whether the user has filled in a column of their own."""
        return any(cell.strip() for place, cell in enumerate(row) if place not in self.place.values())

    def save(self) -> None:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.delimiter, lineterminator="\n")
        writer.writerows([*self.above_header, self.header, *self.rows])
        write_text(self.path, text.getvalue())


def _names(header: Row) -> list[str]:
    return [cell.strip().lower() for cell in header]
