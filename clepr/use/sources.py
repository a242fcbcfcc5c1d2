"""What `embed`, `search` and `group` accept: an image, a folder, a CSV or a feature file."""

import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from clepr.common.errors import InputError, listing
from clepr.common.files import file_hash
from clepr.common.progress import log
from clepr.data.csv_set import read_csv_set
from clepr.data.decode import UnreadableImages
from clepr.data.listing import Listing, table_of, tidy
from clepr.data.text import check_not_packed
from clepr.data.walk import walk
from clepr.models.feature_file import StoredFeatures, read_features
from clepr.use.model import Model

Source: TypeAlias = StoredFeatures | pd.DataFrame  # embedded already, or the table of images that are not
PRINTED_FAULTS = 20
LEAST_COSINE = 0.99  # of one image's embeddings on two machines


def open_source(model: Model, path: Path) -> Source:
    """It is quick, so that all inputs are checked first. The table's paths are absolute."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        files, warnings = walk(path)
        found = Listing(path, table_of({"path": files}), "folder", warnings=warnings)
    elif path.suffix.lower() == ".npz":
        return _features_of_this_model(model, path)
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        found = read_csv_set(path, to_embed=True)
        try:
            tidy(found)
        except InputError as error:  # embedding needs only the paths
            found.warnings.append(f"{path}: {error} Its identities and times are not used.")
            found.table[["identity", "time"]] = ""
    else:
        check_not_packed(path)
        found = Listing(path.parent, table_of({"path": [path.name]}), "image")
    for warning in found.warnings:
        log.warning(warning)
    return found.table.assign(path=pd.Series(found.files, dtype=object))


def _features_of_this_model(model: Model, path: Path) -> StoredFeatures:
    features = read_features(path)
    if features.model != model.fingerprint:
        raise InputError(f"{path} was made by another model. Run `clepr embed` again with this one.")
    if (width := features.embeddings.shape[1]) != model.dimensions:
        raise InputError(f"{path} has {width} values an image, and the model gives {model.dimensions}. Embed again.")
    if not len(features):
        raise InputError(f"{path} holds no images.")
    return features


def paths_of(source: Source) -> list[str]:
    return source.paths if isinstance(source, StoredFeatures) else list(source.path)


def features_of(model: Model, source: Source) -> tuple[StoredFeatures, list[str]]:
    """With the images that were left out because they cannot be read, each with its reason."""
    if isinstance(source, StoredFeatures):
        return source, []
    paths = paths_of(source)
    hashes = list(map(file_hash, paths))  # first, so that a file that changes meanwhile counts as changed
    embeddings, faults = model.embed_readable(paths)
    left_out = list(faults.values())
    if len(faults) == len(paths):
        raise UnreadableImages(left_out[:PRINTED_FAULTS], len(paths), len(faults))
    features = StoredFeatures.of(dict(source.items()) | {"hash": hashes}, paths, embeddings, model.fingerprint)
    if faults:
        first = f", of which these are the first {PRINTED_FAULTS}" if len(faults) > PRINTED_FAULTS else ""
        heading = f"Images that cannot be read are left out ({len(faults):,} of {len(paths):,}{first})"
        log.warning(listing(heading, left_out[:PRINTED_FAULTS]))
        features = features[np.setdiff1d(np.arange(len(paths)), list(faults))]
    return features, left_out


def changed_rows(model: Model, features: StoredFeatures, rows: np.ndarray) -> np.ndarray:
    """Those of `rows` whose file is there, and is no longer the image that was embedded."""
    table = features.table.iloc[rows]
    table = table[[os.path.isfile(path) for path in table.path]]
    is_changed = np.array([file_hash(path) for path in table.path], dtype=object) != table.hash.to_numpy()
    if (is_unhashed := table.hash.to_numpy() == "").any():  # a file of format 1
        fresh, _ = model.embed_readable(list(table.path[is_unhashed]))
        is_changed[is_unhashed] = (fresh * features.embeddings[table.index[is_unhashed]]).sum(1) < LEAST_COSINE
    return table.index.to_numpy()[is_changed]
