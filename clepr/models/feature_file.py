"""The feature file: images' paths and embeddings, what is known about each, and the model that made them."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from clepr.common.errors import InputError
from clepr.common.files import atomic, check_version

VERSION = 2  # 1 had `paths` alone, and opens unchanged
# By column of the table: its array in the file. One that is empty throughout is left out.
ARRAYS = {"identity": "identities", "camera": "cameras", "track": "tracks", "time": "times", "hash": "hashes"}
LENGTH_TOLERANCE = 0.01  # float16 passes


@dataclass(frozen=True)
class StoredFeatures:
    table: pd.DataFrame  # `path` and the columns of ARRAYS, all text; "" means not known
    embeddings: np.ndarray
    model: str  # its fingerprint

    @classmethod
    def of(cls, known: Any, paths: list[str], embeddings: np.ndarray, model: str) -> "StoredFeatures":
        """`known` is a table or a dict with any of the columns."""
        columns = {column: list(known[column]) if column in known else "" for column in ARRAYS}
        return cls(pd.DataFrame({"path": paths} | columns, dtype=object), embeddings, model)

    @property
    def paths(self) -> list[str]:
        return list(self.table.path)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> "StoredFeatures":
        return StoredFeatures(self.table.iloc[rows].reset_index(drop=True), self.embeddings[rows], self.model)


def save_features(path: Path, features: StoredFeatures, left_out: list[str] | None = None) -> None:
    """`left_out` names the images that could not be read, each with the reason."""
    texts = {name: list(features.table[column]) for column, name in ARRAYS.items()} | {"left_out": left_out or []}
    arrays: dict[str, Any] = {name: np.array(values, dtype=str) for name, values in texts.items() if any(values)}
    paths = np.array(features.paths, dtype=str)
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, paths=paths, embeddings=features.embeddings, model=features.model, version=VERSION, **arrays)


def read_features(path: Path) -> StoredFeatures:
    try:
        with np.load(path) as file:
            check_version(path, int(file["version"]), VERSION)
            paths, embeddings, model = file["paths"], file["embeddings"].astype(np.float32, copy=False), file["model"]
            known = {column: file[name] for column, name in ARRAYS.items() if name in file}
    except InputError:
        raise
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError, NotImplementedError, zlib.error) as error:
        raise InputError(f"{path} is not a clepr feature file, or it is damaged.") from error
    if embeddings.ndim != 2 or any(each.shape != embeddings.shape[:1] for each in (paths, *known.values())):
        raise InputError(f"{path} is damaged: its arrays do not all hold one row for each path.")
    _check_unit_rows(path, embeddings)
    columns = {column: values.astype(str).tolist() for column, values in known.items()}
    return StoredFeatures.of(columns, paths.astype(str).tolist(), np.ascontiguousarray(embeddings), str(model))


def _check_unit_rows(path: Path, embeddings: np.ndarray) -> None:
    lengths = np.sqrt(np.einsum("ij,ij->i", embeddings, embeddings))
    if len(wrong := np.flatnonzero(~(abs(lengths - 1) <= LENGTH_TOLERANCE))):
        first = lengths[wrong[0]]
        fault = f"has the length {first:.3g}" if np.isfinite(first) else "holds NaN or infinity"
        raise InputError(
            f"{path}: {len(wrong):,} embeddings are not unit rows, and row {wrong[0]} {fault}. Run `clepr embed` again."
        )
