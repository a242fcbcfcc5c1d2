"""`clepr.load`."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from clepr.common.hardware import best_device, fast_dtype
from clepr.common.progress import track
from clepr.common.threads import blocks
from clepr.data.decode import ImageLike, decode_batches
from clepr.data.images import to_device
from clepr.models.inference import Embedder
from clepr.models.model_file import StoredModel, read_model


class Model:
    """A trained model, on the GPU if there is one."""

    def __init__(self, stored: StoredModel) -> None:
        self.size = stored.encoder.architecture.size
        self.dimensions = stored.encoder.dimensions
        self.fingerprint = stored.fingerprint
        self.settings = stored.settings
        self.threshold: float | None = stored.threshold["similarity"] if stored.threshold else None
        self._device = best_device()
        self._embedder = Embedder(stored.encoder, self._device, fast_dtype(self._device))

    def embed(self, images: ImageLike | Iterable[ImageLike]) -> np.ndarray:
        """Paths or PIL images to a float32 array with one unit row for each."""
        sources = [images] if isinstance(images, str | os.PathLike | Image.Image) else list(images)
        spans = blocks(len(sources), self._embedder.batch_size)
        embeddings = torch.empty(len(sources), self.dimensions, device=self._device)
        batches = decode_batches(sources, self.size, self._embedder.batch_size)
        for number, pixels in enumerate(track(batches, "Embedding", len(spans))):
            embeddings[spans[number]] = self._embedder(to_device(pixels, self._device))
        return embeddings.cpu().numpy()


def load(path: str | os.PathLike[str]) -> Model:
    return Model(read_model(Path(path)))
