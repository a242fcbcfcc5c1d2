"""One look for every figure, and how figures are saved."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from clepr.common.files import atomic, write_json

# Okabe and Ito's colours, which stay apart with each common colour blindness. Markers and dashes back them up.
BLUE, ORANGE, GREEN, RED, PINK, SKY, YELLOW, GREY = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#555555",
)  # fmt: skip
MARKERS = "os^Dv<>PXph*"
STYLE: Any = {
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.markersize": 4,
    "savefig.dpi": 130,
    "text.parse_math": False,  # a `$` in a file's name is text
    "pdf.fonttype": 42,
}
matplotlib.rcParams.update(STYLE)


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    figure: Figure


def panels(rows: int, columns: int, width: float = 3.3, height: float = 2.8) -> tuple[Figure, Any]:
    figure = Figure((columns * width, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def save_figure(figure: Figure, path: Path) -> None:
    with atomic(path) as scratch:
        # With no date in it, an equal figure is an equal file, and later stages are not run again.
        figure.savefig(scratch, metadata={"CreationDate": None} if path.suffix.lower() == ".pdf" else None)


def save_figures(drawings: Iterable[Drawing | None], folder: Path) -> None:
    captions = {}
    for drawing in filter(None, drawings):
        for suffix in ("png", "pdf"):
            save_figure(drawing.figure, folder / f"{drawing.name}.{suffix}")
        captions[drawing.name] = drawing.caption
    write_json(folder / "captions.json", captions)
