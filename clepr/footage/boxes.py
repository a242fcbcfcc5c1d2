"""A tracker's boxes in one form, whichever tracker wrote them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from clepr.common.errors import InputError

BOX = np.dtype(
    [
        ("frame", "i8"),  # from 1
        ("track", "u8"),
        ("label", "S32"),  # the class as UTF-8, or empty
        ("corners", "f4", 4),  # left, top, right, bottom, in pixels
        ("confidence", "f4"),  # 0 to 1
    ]
)
NO_TRACK = 2**64 - 1  # DeepStream's own mark for a box that belongs to no track
IGNORED = b"(ignored)"  # the label of a box that may hide others, and is never cut
BOXES_AT_ONCE = 4096
FRAMES_A_FILE = 512


@dataclass
class TrackerOutput:
    path: Path
    format: str
    batches: Iterable[np.ndarray]  # of BOX, in any order


def line_batches(path: Path) -> Iterator[list[str]]:
    """A part at a time, because a day's tracks can fill gigabytes."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            while lines := list(islice(file, BOXES_AT_ONCE)):
                yield lines
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Give the tracker's text file, saved as UTF-8.") from None


class BoxesByFrame:
    """Sorts boxes by frame through files in `scratch`, so that memory holds a few hundred frames' worth at a time."""

    def __init__(self, output: TrackerOutput, scratch: Path) -> None:
        self.path, self.scratch = output.path, scratch
        self.counts: Counter[tuple[int, bytes]] = Counter()  # boxes of each track and label
        self.last_frame = 0
        self.counts_from_zero = False
        untracked = 0
        for batch in output.batches:
            boxes = batch[batch["track"] != NO_TRACK]
            untracked += len(batch) - len(boxes)
            if len(boxes):
                self._store(boxes)
        if untracked and not self.counts:
            raise InputError(
                f"{self.path} is a detector's output: no box has a track number (the id is -1 or missing). "
                "Run a tracker, such as `boxmot track` or `yolo track`."
            )
        if not self.counts:
            raise InputError(f"{self.path} holds no boxes.")
        self.last_frame += self.counts_from_zero

    def _store(self, boxes: np.ndarray) -> None:
        self.counts.update(zip(boxes["track"].tolist(), boxes["label"].tolist(), strict=True))
        self.last_frame = max(self.last_frame, int(boxes["frame"].max()))
        self.counts_from_zero |= bool((boxes["frame"] == 0).any())
        files = boxes["frame"] // FRAMES_A_FILE
        for number in set(files.tolist()):
            with (self.scratch / str(number)).open("ab") as file:
                file.write(boxes[files == number].tobytes())

    def __iter__(self) -> Iterator[np.ndarray]:
        """Runs of whole frames, sorted by frame and track."""
        for file in sorted(self.scratch.iterdir(), key=lambda file: int(file.name)):
            boxes = np.fromfile(file, BOX)
            boxes = boxes[np.lexsort((boxes["track"], boxes["frame"]))]
            self._check_one_box_a_frame(boxes)
            boxes["frame"] += self.counts_from_zero
            yield boxes

    def _check_one_box_a_frame(self, boxes: np.ndarray) -> None:
        this, following = boxes[:-1], boxes[1:]
        repeated = (this["frame"] == following["frame"]) & (this["track"] == following["track"])
        if len(clashes := this[repeated & (this["corners"] != following["corners"]).any(1)]):
            raise InputError(
                f"{self.path}: track {clashes['track'][0]} is in two places in frame {clashes['frame'][0]}. "
                "Give the tracks of one run on one video."
            )
