"""Frames from a folder of images, such as a MOT sequence."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import ImageOps

from clepr.common.errors import InputError
from clepr.common.progress import track
from clepr.common.threads import in_threads
from clepr.data.decode import decode, open_image
from clepr.data.text import read_text
from clepr.data.walk import is_image
from clepr.footage.source import Corners, Frame


class FrameFolder:
    def __init__(self, path: Path, fps: float | None) -> None:
        self.path = path / "img1" if (path / "img1").is_dir() else path
        self.files = sorted(filter(is_image, os.listdir(self.path)), key=_natural_order)
        if not self.files:
            raise InputError(f"{self.path} holds no frames. Give one video, or a folder with an image for each frame.")
        self.frame_names: Sequence[str] = [os.path.splitext(name)[0] for name in self.files]
        self.length = len(self.files)
        self.fps = fps or _stated_rate(self.path)
        self.has_times = self.fps is not None
        height, width, _ = _read(self.path / self.files[0]).shape
        self.size: tuple[int, int] = (height, width)
        digest = hashlib.sha256()
        for name in self.files:
            digest.update((self.path / name).read_bytes())
        self.fingerprint = digest.hexdigest()

    def cut(self, boxes: Mapping[int, Sequence[Corners]]) -> Iterator[Frame]:
        def cut_frame(number: int) -> Frame:
            file = self.path / self.files[number - 1]
            pixels = _read(file)
            if pixels.shape[:2] != self.size:
                raise InputError(f"{file} has another size than {self.files[0]}. Give the frames of one video.")
            images = [pixels[top:bottom, left:right].copy() for left, top, right, bottom in boxes[number]]
            return Frame(number, (number - 1) / self.fps if self.fps else None, images)

        return track(in_threads(cut_frame, sorted(boxes)), "Cutting", len(boxes))


def _natural_order(name: str) -> list[str | int]:
    """Puts 2.jpg before 10.jpg."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _stated_rate(folder: Path) -> float | None:
    for file in (folder / "seqinfo.ini", folder.resolve().parent / "seqinfo.ini"):
        if file.is_file():
            match = re.search(r"^\s*frameRate\s*[=:]\s*(\d+\.?\d*)\s*$", read_text(file), re.IGNORECASE | re.MULTILINE)
            if not match or not float(match[1]):
                raise InputError(f"{file} has no line such as frameRate=25. Give the rate with --fps.")
            return float(match[1])
    return None


def _read(file: Path) -> np.ndarray:
    try:
        with open_image(file) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return decode(image, (image.height, image.width))
    except Exception as error:  # Pillow's decoders raise many kinds
        raise InputError(f"Cannot read the frame {file}: {error}.") from None
