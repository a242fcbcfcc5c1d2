"""Read MOT text: `frame,id,left,top,width,height[,confidence[,class[,visibility]]]`."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from clepr.common.errors import InputError
from clepr.footage.boxes import BOX, IGNORED, NO_TRACK, TrackerOutput, line_batches

# A header is skipped only if it confirms the columns: `x1,y1,x2,y2` would be misread.
HEADER = re.compile(r"\W*frame.*id.*[\W_](w|width)\W+(\w+_)?(h|height)\b", re.IGNORECASE)
LARGEST_EXACT_NUMBER = 2**53


def read_mot(path: Path) -> TrackerOutput:
    return TrackerOutput(path, "MOT", _batches(path))


def _batches(path: Path) -> Iterator[np.ndarray]:
    lines_before = 0
    for lines in line_batches(path):
        rows = [line.strip(",; \t\n") for line in lines]  # a spreadsheet pads rows with empty cells
        numbers = [number for number, row in enumerate(rows) if row and row[0] != "#"]
        if numbers and not lines_before and HEADER.match(rows[numbers[0]]):
            del numbers[0]
        try:
            if numbers:
                yield _boxes(_values([rows[number] for number in numbers]))
        except ValueError:
            bad = next(number for number in numbers if not _can_read([rows[numbers[0]], rows[number]]))
            raise InputError(
                f"{path}, line {lines_before + bad + 1}: cannot read {rows[bad][:80]!r}. MOT text has the same columns "
                "on every line: frame,id,left,top,width,height,… For Ultralytics' or DeepStream's, give their folder."
            ) from None
        lines_before += len(lines)


def _values(rows: list[str]) -> np.ndarray:
    delimiter = next((mark for mark in ";\t," if mark in rows[0]), None)
    if delimiter != ",":  # then a comma is a decimal comma
        rows = [row.replace(",", ".") for row in rows]
    values = np.loadtxt(rows, delimiter=delimiter, quotechar='"', ndmin=2)
    if values.shape[1] < 6 or not (np.abs(values) < LARGEST_EXACT_NUMBER).all():
        raise ValueError("too few columns, or a number that is not finite")
    if (values[:, :2] % 1).any() or (values[:, 0] < 0).any():
        raise ValueError("frames and ids are whole numbers")
    return values


def _can_read(rows: list[str]) -> bool:
    try:
        _values(rows)
    except ValueError:
        return False
    return True


def _boxes(values: np.ndarray) -> np.ndarray:
    boxes = np.zeros(len(values), BOX)
    frame, track, left, top, width, height, *extra = values.T
    boxes["frame"], boxes["track"], boxes["confidence"] = frame, track.clip(0), 1
    boxes["track"][track < 0] = NO_TRACK
    boxes["corners"] = np.stack([left, top, left + width, top + height], 1)
    if len(extra) >= 2 and not (extra[1] % 1).any():  # MOT15 has a position on the ground here, with decimals
        has_class = extra[1] >= 0
        boxes["label"][has_class] = extra[1][has_class].astype(int)
    if extra:
        boxes["confidence"] = np.where(extra[0] > 0, extra[0].clip(max=1), 1)
        boxes["label"][extra[0] == 0] = IGNORED
    if len(extra) == 3:  # the ground truth of MOT16 and later says how much of each box is visible
        boxes["confidence"] *= np.where(extra[2] >= 0, extra[2].clip(0.01, 1), 1)
    return boxes
