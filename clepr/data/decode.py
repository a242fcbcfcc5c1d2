"""Any ordinary image file to the same RGB array as its clean twin."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from clepr.common.errors import InputError, listing, printable
from clepr.common.threads import blocks, in_threads
from clepr.data.walk import readable_formats

MAX_PIXELS = 150_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} million pixels"
PIXELS_PER_STRIP = 2**20
ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray  # an array is bytes, with its channels last
Faults = dict[int, str]  # by the image's place among the sources: its name, and what is wrong


class UnreadableImages(InputError):
    def __init__(self, faults: list[str], total: int, count: int | None = None) -> None:
        """`count` is given where `faults` has only the first of them."""
        super().__init__(listing(f"Cannot read {count or len(faults):,} of {total:,} images", faults))


def decode(source: ImageLike, size: tuple[int, int]) -> np.ndarray:
    """(height, width, 3) bytes, upright and resized."""
    if isinstance(source, np.ndarray):
        source = Image.fromarray(np.ascontiguousarray(source))
    if not isinstance(source, Image.Image):
        with open_image(source) as opened:
            return decode(opened, size)
    if not source.width * source.height:
        raise ValueError("it has no width or no height")
    if source.width * source.height > MAX_PIXELS:
        raise ValueError(TOO_LARGE)
    image = ImageOps.exif_transpose(source)
    if image.mode == "F" or (image.mode, source.format) == ("I", "TIFF"):
        raise ValueError("its pixels have no known range; save it with 8 or 16 unsigned bits")
    if image.mode.startswith("I"):
        image = _in_eight_bits(image)
    elif image.mode not in ("RGB", "L"):
        image = image.convert("RGB")
    # Width, then height, as the ONNX export does. Pillow's own order varies, and rounds differently.
    for shape in ((size[1], image.height), size[::-1]):
        if image.size != shape:
            image = image.resize(shape, Image.Resampling.BICUBIC)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def open_image(path: Any) -> Image.Image:
    if os.path.exists(path) and not os.path.isfile(path):  # opening a pipe would wait for ever
        raise ValueError("not a file")
    return Image.open(path, formats=readable_formats())


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip 16 bits, not scale them. In strips, because the arithmetic needs 8 bytes a pixel."""
    grey = np.empty((image.height, image.width), np.uint8)
    for rows in blocks(image.height, PIXELS_PER_STRIP // image.width):
        grey[rows] = (np.asarray(image.crop((0, rows.start, image.width, rows.stop))) / 257).round().clip(0, 255)
    return Image.fromarray(grey)


def decode_leniently(
    sources: Sequence[ImageLike], size: tuple[int, int], batch: int
) -> Iterator[tuple[np.ndarray, Faults]]:
    """Batches, in order, each with its faults. An image that cannot be read is black."""

    def decode_block(block: slice) -> tuple[np.ndarray, Faults]:
        pixels, faults = np.zeros((block.stop - block.start, *size, 3), np.uint8), {}
        for row, source in enumerate(sources[block], block.start):
            try:
                pixels[row - block.start] = decode(source, size)
            except Exception as error:  # Pillow's decoders raise many kinds
                name = source if isinstance(source, str | os.PathLike) else f"image {row}"
                faults[row] = printable(f"{name}: {_reason(error)}")
        return pixels, faults

    return in_threads(decode_block, blocks(len(sources), batch))


def decode_batches(sources: Sequence[ImageLike], size: tuple[int, int], batch: int) -> Iterator[np.ndarray]:
    """Batches, in order. After a bad image nothing more is yielded, and all bad ones are named at the end."""
    unreadable: list[str] = []
    for pixels, faults in decode_leniently(sources, size, batch):
        unreadable += faults.values()
        if not unreadable:
            yield pixels
    if unreadable:
        raise UnreadableImages(unreadable, len(sources))


def picture_hashes(pixels: np.ndarray) -> list[str]:
    """Equal for two files of one picture, such as a PNG and a BMP, or a JPEG with and without its metadata."""
    return [hashlib.sha256(image.data).hexdigest()[:32] for image in pixels]


def _reason(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return TOO_LARGE
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a format that can be read"
    return getattr(error, "strerror", None) or str(error)
