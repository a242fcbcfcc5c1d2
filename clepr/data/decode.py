"""Any ordinary image file to the same RGB array as its clean twin."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from clepr.common.errors import InputError, listing
from clepr.common.threads import blocks, in_threads

FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
EXTENSIONS = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff")
MAX_PIXELS = 150_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} million pixels"
ImageLike = str | os.PathLike[str] | Image.Image


class UnreadableImages(InputError):
    def __init__(self, faults: list[str], total: int) -> None:
        super().__init__(listing(f"Cannot read {len(faults):,} of {total:,} images", faults))
        self.faults = faults


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def is_image(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS) and not is_clutter(name)


def image_files(folder: Path) -> list[str]:
    """The images at any depth under `folder`, relative to it."""

    def walk(path: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(path)
        if real in ancestors:  # a link back up
            return
        for entry in os.scandir(path):
            if entry.is_dir():
                if not is_clutter(entry.name):
                    yield from walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            elif is_image(entry.name):
                yield prefix + entry.name

    return sorted(walk(str(folder), "", frozenset()))


def decode(source: ImageLike, size: tuple[int, int]) -> np.ndarray:
    """(height, width, 3) bytes, upright and resized."""
    if not isinstance(source, Image.Image):
        with Image.open(source, formats=FORMATS) as opened:
            return decode(opened, size)
    if source.width * source.height > MAX_PIXELS:
        raise ValueError(TOO_LARGE)
    image = ImageOps.exif_transpose(source)
    if image.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    elif image.mode == "F":
        raise ValueError("floating-point pixels have no known range; save it with 8 or 16 bits")
    if image.mode != "RGB":
        image = image.convert("RGB")
    # Width, then height, as the ONNX export does. Pillow's own order varies, and rounds differently.
    for shape in ((size[1], image.height), size[::-1]):
        if image.size != shape:
            image = image.resize(shape, Image.Resampling.BICUBIC)
    return np.asarray(image)


def decode_batches(sources: Sequence[ImageLike], size: tuple[int, int], batch: int) -> Iterator[np.ndarray]:
    """Batches, in order. After a bad image nothing more is yielded, and all bad ones are named at the end."""

    def decode_block(block: slice) -> tuple[np.ndarray, list[str]]:
        pixels = np.empty((block.stop - block.start, *size, 3), np.uint8)
        faults = []
        for row, source in enumerate(sources[block]):
            try:
                pixels[row] = decode(source, size)
            except Exception as error:  # Pillow's decoders raise many kinds
                name = f"image {block.start + row}" if isinstance(source, Image.Image) else source
                faults.append(f"{name}: {_reason(error)}")
        return pixels, faults

    unreadable: list[str] = []
    for pixels, faults in in_threads(decode_block, blocks(len(sources), batch)):
        unreadable += faults
        if not unreadable:
            yield pixels
    if unreadable:
        raise UnreadableImages(unreadable, len(sources))


def _reason(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return TOO_LARGE
    if isinstance(error, UnidentifiedImageError):
        return "not a JPEG, PNG, BMP, WebP or TIFF image"
    return getattr(error, "strerror", None) or str(error)
