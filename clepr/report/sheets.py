"""Contact sheets: rows of small images with a caption and a frame."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from clepr.common.errors import printable
from clepr.common.tables import percent
from clepr.data.decode import decode_leniently
from clepr.labels.probability import LIKELY
from clepr.report.style import BLUE, GREY, save_figure

DRAWN_QUERIES, DRAWN_MATCHES = 10, 20


class Tile(NamedTuple):
    pixels: np.ndarray
    caption: str = ""
    frame: str | None = None


def sheet(rows: list[tuple[str, list[Tile]]]) -> Figure:
    """Each row has a title above it. Lengths are in inches."""
    height, width = rows[0][1][0].pixels.shape[:2]
    tile_height = 0.85 * (height / width) ** 0.5
    tile_width = tile_height * width / height
    step_x, step_y = (
        tile_width + 0.09,
        tile_height + (0.52 if any(tile.caption for _, row in rows for tile in row) else 0.34),
    )
    size = max(step_x * max(len(tiles) for _, tiles in rows), 4) + 0.1, step_y * len(rows) + 0.05
    figure = Figure(size)
    axes = figure.add_axes((0, 0, 1, 1))
    for row, (title, tiles) in enumerate(rows):
        top = row * step_y + 0.28
        axes.text(0.1, top - 0.07, title, size=9)
        for column, tile in enumerate(tiles):
            left = 0.1 + column * step_x
            axes.imshow(tile.pixels, extent=(left, left + tile_width, top + tile_height, top), interpolation="bilinear")
            axes.text(left + tile_width / 2, top + tile_height + 0.05, tile.caption, ha="center", va="top", size=8)
            if tile.frame:
                axes.add_patch(
                    Rectangle((left, top), tile_width, tile_height, fill=False, color=tile.frame, linewidth=2.5)
                )
    axes.set(xlim=(0, size[0]), ylim=(size[1], 0))
    axes.axis("off")
    return figure


def draw_search(matches: pd.DataFrame, size: tuple[int, int], path: Path) -> None:
    """Each match has its probability, and a likely one is framed and ticked. A file that is gone is drawn black."""
    rows = []
    for query in list(dict.fromkeys(matches["query"]))[:DRAWN_QUERIES]:
        own = matches[matches["query"] == query][:DRAWN_MATCHES]
        files = [query, *own.match]
        ((pixels, faults),) = decode_leniently(files, size, len(files))
        tiles = [Tile(pixels[0], "gone" if 0 in faults else "query", GREY)]
        for column, probability in enumerate(own.probability, 1):
            is_likely = probability >= LIKELY
            caption = "gone" if column in faults else percent(probability) + (" ✓" if is_likely else "")
            tiles.append(Tile(pixels[column], caption, BLUE if is_likely else None))
        rows.append((printable(Path(query).name), tiles))
    save_figure(sheet(rows), path)
