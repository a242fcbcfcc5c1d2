"""A model whose network is built only if an image must be embedded, which saves a command over a second."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from clepr.data.decode import Faults, ImageLike
from clepr.models.model_file import read_facts

if TYPE_CHECKING:
    from clepr.use.model import Model

type AnyModel = Model | LazyModel


class LazyModel:
    def __init__(self, path: Path) -> None:
        self._path, self._facts = path, read_facts(path)
        self.size, self.fingerprint = self._facts.size, self._facts.fingerprint
        self.threshold: float | None = self._facts.threshold["similarity"] if self._facts.threshold else None
        self.travel_times, self.calibration = self._facts.travel_times, self._facts.calibration

    @property
    def dimensions(self) -> int:
        return self._facts.dimensions or self._network.dimensions

    def embed_readable(self, sources: Sequence[ImageLike]) -> tuple[np.ndarray, Faults]:
        return self._network.embed_readable(sources)

    @cached_property
    def _network(self) -> "Model":
        from clepr.use.model import load

        return load(self._path)
