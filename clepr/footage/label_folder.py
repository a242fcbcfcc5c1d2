"""Read a folder with a text file for each frame, as Ultralytics and DeepStream write it."""

import math
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from clepr.common.errors import InputError, listing
from clepr.common.progress import log
from clepr.data.walk import is_clutter
from clepr.footage.boxes import BOX, BOXES_AT_ONCE, NO_TRACK, TrackerOutput, line_batches
from clepr.footage.source import Footage

Box = tuple[int, bytes, tuple[float, ...], float]  # the fields of BOX after the frame
NUMBERED_NAME = re.compile(r"(.*)_(\d{1,12})")
DEEPSTREAM_LINE = re.compile(r"\s*(.*?) ?(-?\d+)? 0\.0 0 0\.0((?: \S+){11,})\s*")
FORMS = {
    "Ultralytics": "class xc yc w h [confidence] id, from a detection model",
    "DeepStream": "label id 0.0 0 0.0 left top right bottom …",
}


def read_label_folder(folder: Path, footage: Footage) -> TrackerOutput:
    if (folder / "labels").is_dir():
        folder = folder / "labels"
    sample = next((line for stem in _stems(folder) for _, line in _numbered_lines(folder / f"{stem}.txt")), None)
    if sample is None or "," in sample:
        raise InputError(f"{folder} holds no labels of Ultralytics or DeepStream. For MOT text, name the file.")
    if DEEPSTREAM_LINE.fullmatch(sample):
        from_one = ((stem, frame + 1) for stem, frame in _numbered_files(folder, None))  # it counts from 0
        return TrackerOutput(folder, "DeepStream", _batches(folder, from_one, "DeepStream", _deepstream_box))
    frames = {name: frame for frame, name in enumerate(footage.frame_names, 1)}
    if any(stem in frames for stem in _stems(folder)):  # for images, the labels take the images' names
        files = _named_files(folder, frames, footage.path)
    else:
        files = _numbered_files(folder, footage.path)
    read_box = partial(_ultralytics_box, footage.size)
    return TrackerOutput(folder, "Ultralytics", _batches(folder, files, "Ultralytics", read_box))


def _stems(folder: Path) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".txt") and entry.name != "classes.txt" and not is_clutter(entry.name):
                yield entry.name.removesuffix(".txt")


def _numbered_lines(file: Path) -> Iterator[tuple[int, str]]:
    lines = enumerate(chain.from_iterable(line_batches(file)), 1)
    return ((number, line) for number, line in lines if not line.isspace())


def _named_files(folder: Path, frames: dict[str, int], footage: Path) -> Iterator[tuple[str, int]]:
    for stem in _stems(folder):
        if stem not in frames:
            raise InputError(f"{folder / stem}.txt has no frame in {footage}. Are these the tracks of other footage?")
        yield stem, frames[stem]


def _numbered_files(folder: Path, video: Path | None) -> Iterator[tuple[str, int]]:
    """The files `<video>_<frame>.txt` of one video, with their frames. DeepStream's names do not say which video."""

    def split(stem: str) -> tuple[str, int]:
        if not (match := NUMBERED_NAME.fullmatch(stem)):
            raise InputError(f"{folder / stem}.txt is named neither <video>_<frame>.txt nor after a frame.")
        return match[1], int(match[2])

    names = {split(stem)[0] for stem in _stems(folder)}
    if video and video.stem in names:
        wanted = video.stem
    elif len(names) > 1:
        heading = f"{folder} holds the labels of several videos. Put those of this one in a folder of their own"
        raise InputError(listing(heading, sorted(names)[:10]))
    else:
        (wanted,) = names
        if video:
            log.warning(f"The labels are named after `{wanted}`, not `{video.stem}`. Check that they belong together.")
    for stem in _stems(folder):
        name, frame = split(stem)
        if name == wanted:
            yield stem, frame


def _batches(
    folder: Path, files: Iterator[tuple[str, int]], format: str, read_box: Callable[[str], Box]
) -> Iterator[np.ndarray]:
    def rows() -> Iterator[tuple[object, ...]]:
        for stem, frame in files:
            file = folder / f"{stem}.txt"
            for number, line in _numbered_lines(file):
                try:
                    track, label, corners, confidence = read_box(line)
                    if not math.isfinite(sum(corners) + confidence) or track > NO_TRACK:
                        raise ValueError
                except ValueError:
                    fault = f"{file}, line {number}: cannot read {line.strip()[:80]!r}"
                    raise InputError(f"{fault}. {format} writes: {FORMS[format]}.") from None
                yield frame, NO_TRACK if track < 0 else track, label, corners, confidence if 0 < confidence < 1 else 1

    remaining = rows()
    while batch := list(islice(remaining, BOXES_AT_ONCE)):
        yield np.array(batch, BOX)


def _ultralytics_box(size: tuple[int, int], line: str) -> Box:
    label, *numbers = line.split()
    x, y, width, height, *extra = map(float, numbers)
    # The confidence and the id are both optional, and only an id is a whole number.
    track = int(extra.pop()) if extra and extra[-1].is_integer() else NO_TRACK
    if len(extra) > 1:
        raise ValueError("an outline or a pose")
    rows, columns = size
    corners = ((x - width / 2) * columns, (y - height / 2) * rows, (x + width / 2) * columns, (y + height / 2) * rows)
    return track, label.encode(), corners, extra[0] if extra else 1


def _deepstream_box(line: str) -> Box:
    if not (match := DEEPSTREAM_LINE.fullmatch(line)):
        raise ValueError
    label, track, rest = match.groups()
    numbers = tuple(map(float, rest.split()))
    return int(track or NO_TRACK), label.encode(), numbers[:4], numbers[11] if len(numbers) > 11 else 1
