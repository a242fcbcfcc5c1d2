"""Images as a method sees them: pixels and sightings, and never identities."""

import math

import numpy as np
import torch
from torch import Tensor

from clepr.common.threads import blocks
from clepr.data.sightings import Sightings


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to the device without making the host wait for it."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class PixelRows:
    """Some rows of an array, which are read only when they are indexed: a large set does not fit in memory."""

    def __init__(self, pixels: np.ndarray, rows: np.ndarray) -> None:
        self.all_pixels, self.rows = pixels, rows
        self.shape = len(rows), pixels.shape[1], pixels.shape[2], pixels.shape[3]
        self.nbytes = math.prod(self.shape) * pixels.itemsize

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: np.ndarray | slice | int) -> np.ndarray:
        return self.all_pixels[self.rows[places]]


class Images:
    """A set's pixels. Each batch is read from the disk, unless `upload` has put them all on the device."""

    def __init__(
        self, pixels: np.ndarray | PixelRows, device: torch.device, sightings: Sightings | None = None
    ) -> None:
        self.pixels = pixels
        self.device = device
        self.sightings = sightings or Sightings.of_cameras(np.zeros(len(pixels), np.int64))
        self.resident: Tensor | None = None

    def __len__(self) -> int:
        return len(self.pixels)

    def upload(self) -> None:
        self.resident = torch.empty(self.pixels.shape, dtype=torch.uint8, device=self.device)
        for block in blocks(len(self), 512):
            self.resident[block].copy_(torch.from_numpy(np.array(self.pixels[block])))

    def take(self, rows: np.ndarray) -> Tensor:
        """Those images on the device, as (rows, height, width, 3) bytes."""
        if self.resident is None:
            return to_device(np.asarray(self.pixels[rows]), self.device)
        return self.resident[to_device(rows, self.device)]
