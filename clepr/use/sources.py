"""What `embed`, `search` and `group` accept: an image, a folder, a CSV or a feature file."""

import os
from pathlib import Path

from clepr.common.errors import InputError
from clepr.data.csv_set import read_csv_set
from clepr.data.find import images_in
from clepr.models.feature_file import StoredFeatures, read_features
from clepr.use.model import Model


def open_source(model: Model, path: Path) -> StoredFeatures | list[str]:
    """Saved features, or the absolute paths of images. It is quick, so that all inputs are checked first."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        return [os.path.abspath(path / file) for file in images_in(path)]
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        found = read_csv_set(path)
        return [os.path.abspath(found.root / file) for file in dict.fromkeys(found.table.path)]
    if path.suffix.lower() != ".npz":
        return [os.path.abspath(path)]
    features = read_features(path)
    if features.model != model.fingerprint:
        raise InputError(f"{path} was made by another model. Run `clepr embed` again with this one.")
    return features


def features_of(model: Model, source: StoredFeatures | list[str]) -> StoredFeatures:
    return (
        source if isinstance(source, StoredFeatures) else StoredFeatures(source, model.embed(source), model.fingerprint)
    )
