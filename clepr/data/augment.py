"""Augment whole batches on the training device. Each image has its own random values, drawn on the host."""

import numpy as np
import torch
from torch import Tensor

from clepr.settings.methods import Training

PATCH_AREA = (0.02, 0.4)
PATCH_ASPECT = (0.3, 1 / 0.3)
PATCH_TRIES = 16
LUMA = (0.299, 0.587, 0.114)
# The released code writes ImageNet's mean into the normalised image; this is that colour in bytes.
ERASED = (152.0, 142.3, 126.8)


def draw(rng: np.random.Generator, count: int, size: tuple[int, int], settings: Training) -> np.ndarray:
    """(count, 15): flip, shift (2), grey box (4), erased box (4), colour gains (3), contrast."""
    jitter = settings.jitter
    brightness = rng.uniform(1 - jitter, 1 + jitter, (count, 1))
    columns = [
        rng.random((count, 1)) < 0.5,
        rng.integers(-settings.pad, settings.pad + 1, (count, 2)),
        _boxes(rng, count, size, settings.grey_patch),
        _boxes(rng, count, size, settings.erase),
        brightness * rng.uniform(1 - jitter / 4, 1 + jitter / 4, (count, 3)),
        rng.uniform(1 - jitter, 1 + jitter, (count, 1)),
    ]
    return np.concatenate(columns, axis=1, dtype=np.float32)


def _boxes(rng: np.random.Generator, count: int, size: tuple[int, int], chance: float) -> np.ndarray:
    """Top, left, bottom, right of the first random patch that fits; empty where there is to be none."""
    area = rng.uniform(*PATCH_AREA, (count, PATCH_TRIES)) * size[0] * size[1]
    aspect = rng.uniform(*PATCH_ASPECT, (count, PATCH_TRIES))
    shapes = np.sqrt(np.stack([area * aspect, area / aspect], axis=-1)).round()
    fits = (shapes[..., 0] < size[0]) & (shapes[..., 1] < size[1])
    shape = shapes[np.arange(count), fits.argmax(1)] * (fits.any(1) & (rng.random(count) < chance))[:, None]
    corner = np.floor(rng.random((count, 2)) * (size - shape + 1))
    return np.concatenate([corner, corner + shape], axis=1)


def augment(pixels: Tensor, draws: Tensor, settings: Training) -> Tensor:
    """(batch, height, width, 3) bytes to floats of the same shape and range."""
    count, height, width, _ = pixels.shape
    flip, down, right, grey, erased, gains, contrast = draws[:, None, None].split([1, 1, 1, 4, 4, 3, 1], -1)
    y = torch.arange(height, device=pixels.device).view(1, -1, 1, 1)
    x = torch.arange(width, device=pixels.device).view(1, 1, -1, 1)

    def inside(box: Tensor) -> Tensor:
        top, left, bottom, far_right = box.split(1, -1)
        return ((y >= top) & (y < bottom)) & ((x >= left) & (x < far_right))

    # Flip, pad and crop are one look-up.
    rows, columns = y + down.long(), x + right.long()
    columns = torch.where(flip > 0, width - 1 - columns, columns)
    near_rows, near_columns = rows.clamp(0, height - 1), columns.clamp(0, width - 1)
    first_rows = torch.arange(count, device=pixels.device).view(-1, 1, 1, 1) * height
    index = ((first_rows + near_rows) * width + near_columns).expand(-1, -1, -1, 3)
    images = pixels.view(-1, 3).gather(0, index.reshape(-1, 3)).view(pixels.shape).float()

    if settings.jitter:
        mean = images.mean((1, 2, 3), keepdim=True)
        images = torch.addcmul(mean * (1 - contrast) * gains, images, contrast * gains).clamp_(0, 255)
    if not settings.pad_with_edge:
        images *= (rows == near_rows) & (columns == near_columns)
    if settings.grey_patch:
        images = torch.where(inside(grey), (images * _colour(LUMA, images)).sum(-1, keepdim=True), images)
    if settings.erase:
        images = torch.where(inside(erased), _colour(ERASED, images), images)
    return images


def _colour(values: tuple[float, ...], like: Tensor) -> Tensor:
    # Filled on the device: a copy from the host cannot be part of a CUDA graph.
    return torch.stack([like.new_full((), value) for value in values])
