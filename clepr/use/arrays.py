"""Images and boxes that are given in memory."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from clepr.common.errors import InputError
from clepr.data.decode import ImageLike

type Pictures = ImageLike | Tensor | Iterable[ImageLike | Tensor]
CHANNELS = (1, 3, 4)  # grey, RGB and RGBA
BOX_COLUMNS = (4, 6, 8)  # a tracker's rows start with the corners; those with 5, 7 or 9 values are turned boxes


def listed_images(images: Pictures) -> list[ImageLike]:
    """One image, a batch or any iterable, as a list that `decode` takes. Arrays in memory are not copied."""
    if isinstance(images, Tensor):
        images = images.detach().cpu()  # a batch leaves the GPU in one piece
    if isinstance(images, str | os.PathLike | Image.Image):
        return [images]
    if isinstance(images, np.ndarray | Tensor) and images.ndim in (2, 3):
        return [_channels_last(images)]
    try:
        each_image = iter(images)
    except TypeError:
        raise InputError(f"Give paths, PIL images, arrays or tensors, not {type(images).__name__}.") from None
    return [_channels_last(each) if isinstance(each, np.ndarray | Tensor) else each for each in each_image]


def _channels_last(image: np.ndarray | Tensor) -> np.ndarray:
    if not str(image.dtype).endswith("uint8"):  # floats may run to 1 or to 255, or be normalised already
        raise InputError(
            f"Give pixels as RGB uint8, not {image.dtype}: scale them to 0–255, and do not normalise them."
        )
    pixels = image.cpu().numpy() if isinstance(image, Tensor) else image
    if pixels.ndim == 2:
        return pixels
    # Where both ends could be the channels, each library's own habit decides.
    for axis in (0, 2) if isinstance(image, Tensor) and pixels.shape[:1] == (3,) else (2, 0):
        if pixels.ndim == 3 and pixels.shape[axis] in CHANNELS:
            return pixels.squeeze(axis) if pixels.shape[axis] == 1 else np.moveaxis(pixels, axis, 2)
    raise InputError(f"An RGB image has the shape (height, width, 3) or (3, height, width), not {pixels.shape}.")


def crops_of(boxes: ArrayLike, frame: np.ndarray) -> list[np.ndarray]:
    """A view of the frame for each box. It has no pixels if no part of the box lies in the frame."""
    if not (isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.shape[2:] == (3,)):
        raise InputError("The frame must be a BGR uint8 array of shape (height, width, 3), as OpenCV reads it.")
    corners = _corners(boxes)
    corners[~np.isfinite(corners).all(1)] = 0
    limits = np.array(frame.shape[1::-1])
    starts, ends = corners[:, :2].clip(0, limits), corners[:, 2:].clip(0, limits)
    # Rounded as BoxMOT rounds, but a sliver keeps one pixel: BoxMOT stops at a row of zeros.
    firsts = np.minimum(starts.round(), limits - 1)
    lasts = np.where(ends > starts, np.maximum(ends.round(), firsts + 1), firsts)
    return [frame[top:bottom, left:right] for left, top, right, bottom in np.hstack([firsts, lasts]).astype(int)]


def _corners(boxes: Any) -> np.ndarray:
    try:
        rows = np.array(boxes.tolist() if isinstance(boxes, Tensor) else boxes, np.float64, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError("Each box must be a row of numbers: x1, y1, x2, y2.") from error
    if not rows.size:
        return np.zeros((0, 4))
    if rows.ndim != 2 or rows.shape[1] not in BOX_COLUMNS:
        raise InputError(f"Each box must be an upright x1, y1, x2, y2, and these have the shape {rows.shape}.")
    return rows[:, :4]
