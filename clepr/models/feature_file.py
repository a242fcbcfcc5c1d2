"""The feature file: `paths`, `embeddings`, the `model` that made them and a format `version`."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from clepr.common.errors import InputError
from clepr.common.files import atomic, check_version

VERSION = 1


@dataclass(frozen=True)
class StoredFeatures:
    paths: list[str]
    embeddings: np.ndarray
    model: str  # its fingerprint


def save_features(path: Path, features: StoredFeatures) -> None:
    paths = np.array(features.paths, dtype=str)
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, paths=paths, embeddings=features.embeddings, model=features.model, version=VERSION)


def read_features(path: Path) -> StoredFeatures:
    try:
        with np.load(path) as file:
            check_version(path, int(file["version"]), VERSION)
            features = StoredFeatures(file["paths"].tolist(), file["embeddings"], str(file["model"]))
    except InputError:
        raise
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a clepr feature file, or it is damaged.") from error
    if features.embeddings.ndim != 2 or len(features.embeddings) != len(features.paths):
        raise InputError(f"{path} is damaged: it does not hold one embedding for each path.")
    return features
