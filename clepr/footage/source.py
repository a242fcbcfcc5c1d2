"""What `cut` needs of footage, be it a video or a folder of frames."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

Corners = tuple[int, ...]  # left, top, right, bottom, inside the upright frame


class Frame(NamedTuple):
    number: int  # from 1
    seconds: float | None  # since the first frame
    images: list[np.ndarray]  # upright RGB bytes, one for each box; copies, which let the frame go


class Footage(Protocol):
    path: Path
    size: tuple[int, int]  # height and width, upright
    length: int  # in frames
    fingerprint: str  # of the content, so that the name does not matter
    has_times: bool
    frame_names: Sequence[str]  # a folder's files in order, without their endings; none for a video

    def cut(self, boxes: Mapping[int, Sequence[Corners]]) -> Iterator[Frame]:
        """Given the boxes of some frames by the frames' numbers, yield those frames in order."""
