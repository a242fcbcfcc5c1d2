"""`clepr.load`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from clepr.common.hardware import best_device, fast_dtype
from clepr.common.progress import track
from clepr.common.threads import blocks
from clepr.data.decode import Faults, ImageLike, decode, decode_batches, decode_leniently
from clepr.data.images import to_device
from clepr.labels.probability import LIKELY
from clepr.models.inference import Embedder
from clepr.models.model_file import StoredModel, read_model
from clepr.models.packed import pack_convolutions
from clepr.settings.schema import DataSet
from clepr.use.arrays import Pictures, crops_of, listed_images
from clepr.use.evaluate import evaluate
from clepr.use.gallery import Gallery, Images, open_gallery
from clepr.use.groups import group
from clepr.use.identify import identify
from clepr.use.search import search


class Model:
    """A trained model, on the GPU if there is one."""

    def __init__(self, stored: StoredModel) -> None:
        self.size = stored.encoder.architecture.size
        self.dimensions = stored.encoder.dimensions
        self.fingerprint = stored.fingerprint
        self.settings = stored.settings
        self.threshold: float | None = stored.threshold["similarity"] if stored.threshold else None
        self.travel_times = stored.travel_times
        self.calibration = stored.calibration
        self._device = best_device()
        dtype = torch.float32 if stored.needs_float32 else fast_dtype(self._device)
        self._embedder = Embedder(stored.encoder, self._device, dtype)
        if self._device.type == "cpu":
            pack_convolutions(self._embedder.encoder)

    def embed(self, images: Pictures) -> np.ndarray:
        """A float32 array with one unit row for each image. Any bad one raises `InputError`.

        An image is a path, a PIL image, or an RGB uint8 array or tensor with its channels first or last.
        """
        sources = listed_images(images)
        return self._embed(decode_batches(sources, self.size, self._embedder.batch_size), len(sources))

    def get_features(self, boxes: ArrayLike, frame: np.ndarray) -> np.ndarray:
        """One row for each box x1, y1, x2, y2 of a BGR frame, as BoxMOT asks for them.

        Boxes are clipped to the frame, and one with nothing left gets a row of zeros.
        """
        crops = crops_of(boxes, frame)
        rows = [row for row, crop in enumerate(crops) if crop.size]
        features = np.zeros((len(crops), self.dimensions), np.float32)
        # No threads and no progress bar: this runs for every frame.
        for block in blocks(len(rows), self._embedder.batch_size):
            bgr = np.stack([decode(crops[row], self.size) for row in rows[block]])
            features[rows[block]] = self._embedder(to_device(bgr, self._device).flip(3)).cpu().numpy()
        return features

    def gallery(self, images: Images) -> Gallery:
        """Open images once, for many calls of `search`, `identify` or `group`.

        Here and there, images are a path as the commands take it, a DataFrame with a CSV's columns, or as for `embed`.
        """
        return open_gallery(self, images)

    def search(
        self, query: Images, gallery: Images, top: int = 10, times: bool = True, own_track: bool = False
    ) -> pd.DataFrame:
        """Each query's `top` matches: `query`, `rank`, `match`, `similarity`, `probability`, and what is known of it.

        `times` lets travel times count, and `own_track` lets the frames of a query's own track match it.
        """
        return search(self, query, gallery, top, times, own_track)

    def identify(self, query: Images, known: Images, least: float = LIKELY, times: bool = True) -> pd.DataFrame:
        """`query`, `identity` and `probability`. The identity is empty where the probability is below `least`."""
        return identify(self, query, known, least, times)

    def group(self, images: Images, times: bool = True) -> pd.DataFrame:
        """Each image's `path`, `group`, `camera`, `track` and `time`. Group 0 is the largest."""
        return group(self, images, times)

    def evaluate(self, data: str | os.PathLike[str], rerank: bool = False, **how: str) -> pd.DataFrame:
        """Scores in percent, in the row `looks`, and `with_times` where the set has times.

        `how` takes `folders`, `pattern` and `camera_pattern`, as `clepr evaluate` does.
        """
        return evaluate(self, DataSet().overlay({"path": os.fspath(data)} | how), rerank)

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
