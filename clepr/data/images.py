"""Images as a method sees them: pixels and cameras, and never identities."""

import numpy as np
import torch
from torch import Tensor

from clepr.common.threads import blocks

RESIDENT_SHARE = 0.25  # of a GPU's free memory


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Without making the host wait for the GPU."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class Images:
    """They stay on the GPU if they fit, and are streamed from the memory map if not."""

    def __init__(self, pixels: np.ndarray, device: torch.device, cameras: np.ndarray | None = None) -> None:
        self.pixels = pixels
        self.device = device
        self.cameras = np.zeros(len(pixels), np.int64) if cameras is None else cameras.clip(0)
        self.camera_count = int(self.cameras.max(initial=0)) + 1
        self.resident: Tensor | None = None
        if device.type == "cuda" and pixels.nbytes < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
            self.resident = torch.empty(pixels.shape, dtype=torch.uint8, device=device)
            for block in blocks(len(pixels), 512):
                self.resident[block] = torch.from_numpy(np.array(pixels[block]))

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, rows: np.ndarray) -> Tensor:
        if self.resident is None:
            return to_device(np.asarray(self.pixels[rows]), self.device)
        return self.resident[to_device(rows, self.device)]
