"""Tables on the terminal."""

import sys
from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        # A file's name must act neither as markup nor as an escape sequence.
        table.add_row(*(Text("".join(c if c.isprintable() else "?" for c in str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
