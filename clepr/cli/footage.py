"""`clepr crops`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

PER_TRACK = 6


def crops(
    footage: Annotated[Path, Argument(help="A video, or a folder of frames.")],
    tracks: Annotated[Path, Argument(help="A MOT text file, or a folder of Ultralytics' or DeepStream's labels.")],
    camera: Annotated[str, Option(metavar="NAME", help="The camera that took the footage.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the crops and crops.csv. Each run adds to it.")],
    start: Annotated[
        str | None, Option(metavar="TIME", help="When the footage starts: 2026-03-01T08:30:00, or seconds.")
    ] = None,
    fps: Annotated[float | None, Option(metavar="N", help="Frames a second, for a folder of frames.")] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="CLASS", help="The class to cut, as the tracker writes it. Repeat it to pool some."),
    ] = None,
    per_track: Annotated[int, Option(min=1, help="The most crops that a track keeps.")] = PER_TRACK,
) -> None:
    """Cut a tracker's boxes out of footage, and add them to a CSV that `clepr init` takes."""
    from clepr.footage.cut import cut_crops

    cut_crops(footage, tracks, camera, out, per_track=per_track, start=start, fps=fps, classes=classes or ())
