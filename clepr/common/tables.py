"""CSV files in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from clepr.common.files import write_text

FORMULA_STARTS = tuple("=+-@\t\r")
NUMBER = re.compile(r"[+-]?[\d.,]+( ± [\d.]+)?")


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    file = io.StringIO()
    # The writer quotes a cell that holds either of its line ending's characters, so give it both.
    writer = csv.writer(file, lineterminator="\r\n")
    for row in rows:
        writer.writerow(map(_as_text, row))
        file.seek(file.tell() - 2)
        file.write("\n")
        file.truncate()
    return file.getvalue()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_text(path, as_csv([header]) + as_csv(rows))


def path_as_cell(path: str) -> str:
    """The same path, in a form that needs no quote before it."""
    return f"./{path}" if path.startswith(FORMULA_STARTS) else path


def percent(probability: float) -> str:
    """Rounded down, so that nothing below a half shows as 50%."""
    return f"{int(100 * probability + 1e-6)}%"


def _as_text(cell: object) -> object:
    """A spreadsheet would run it as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(FORMULA_STARTS) and not NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
