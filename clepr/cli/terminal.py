"""Tables on the terminal."""

import sys
from collections.abc import Iterable, Sequence

from clepr.common.errors import printable


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))  # as Text, a file's name is no markup
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
