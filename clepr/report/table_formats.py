"""A table as CSV, Markdown and LaTeX, in each of which text stays text."""

import re
from pathlib import Path

from clepr.common import tables
from clepr.common.files import write_text
from clepr.report.tables import Table

LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "\n": " "}
    | {"→": r"$\rightarrow$", "±": r"$\pm$", "Δ": r"$\Delta$"}
)


def write_table(table: Table, folder: Path) -> None:
    for suffix, form in (("csv", as_csv), ("md", as_markdown), ("tex", as_latex)):
        write_text(folder / f"{table.name}.{suffix}", form(table))


def as_csv(table: Table) -> str:
    return tables.as_csv([table.columns, *table.rows])


def as_markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        escaped = (re.sub(r"([\\`*|<>\[\]&$]|\b_|_\b)", r"\\\1", cell).replace("\n", " ") for cell in cells)
        return f"| {' | '.join(escaped)} |"

    lines = [f"### {table.title}", "", line(table.columns), "|---" * len(table.columns) + "|", *map(line, table.rows)]
    return "\n".join([*lines, *(["", table.note] if table.note else [])]) + "\n"


def as_latex(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(LATEX) for cell in cells) + r" \\"

    lines = [
        "% Needs the packages booktabs and adjustbox.",
        r"\begin{table}[ht]",
        r"\centering",
        rf"\caption{{{f'{table.title}. {table.note}'.strip().translate(LATEX)}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{ll{'r' * (len(table.columns) - 2)}}}",
        r"\toprule",
        line(table.columns),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
