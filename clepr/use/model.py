"""`clepr.load`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from clepr.common.hardware import best_device, fast_dtype
from clepr.common.progress import track
from clepr.common.threads import blocks
from clepr.data.decode import Faults, ImageLike, decode_batches, decode_leniently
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
        self.travel_times = stored.travel_times
        self._device = best_device()
        dtype = torch.float32 if stored.needs_float32 else fast_dtype(self._device)
        self._embedder = Embedder(stored.encoder, self._device, dtype)

    def embed(self, images: ImageLike | Iterable[ImageLike]) -> np.ndarray:
        """Paths or PIL images to a float32 array with one unit row for each. Any bad one raises `InputError`."""
        sources = [images] if isinstance(images, str | os.PathLike | Image.Image) else list(images)
        return self._embed(decode_batches(sources, self.size, self._embedder.batch_size), len(sources))

    def embed_readable(self, sources: Sequence[ImageLike]) -> tuple[np.ndarray, Faults]:
        """The same, with a row of zeros and a fault for each image that cannot be read."""
        faults: Faults = {}

        def batches() -> Iterator[np.ndarray]:
            for pixels, own in decode_leniently(sources, self.size, self._embedder.batch_size):
                faults.update(own)
                yield pixels

        embeddings = self._embed(batches(), len(sources))
        embeddings[list(faults)] = 0
        return embeddings, faults

    def _embed(self, batches: Iterator[np.ndarray], count: int) -> np.ndarray:
        spans = blocks(count, self._embedder.batch_size)
        embeddings = torch.empty(count, self.dimensions, device=self._device)
        for number, pixels in enumerate(track(batches, "Embedding", len(spans))):
            embeddings[spans[number]] = self._embedder(to_device(pixels, self._device))
        return embeddings.cpu().numpy()


def load(path: str | os.PathLike[str]) -> Model:
    return Model(read_model(Path(path)))
