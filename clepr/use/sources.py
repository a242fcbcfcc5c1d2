"""What the commands accept: an image, a folder, a CSV or a feature file. Python adds lists and DataFrames."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from clepr.common.errors import InputError, listing, within
from clepr.common.files import file_hash
from clepr.common.progress import log
from clepr.data.csv_set import read_csv_set
from clepr.data.decode import ImageLike, UnreadableImages
from clepr.data.listing import KNOWN, Listing, table_of, tidy, tidy_and_check
from clepr.data.text import check_not_packed
from clepr.data.times import check_times
from clepr.data.walk import walk
from clepr.models.feature_file import StoredFeatures, read_features
from clepr.use.lazy_model import AnyModel

type Source = StoredFeatures | pd.DataFrame  # embedded already, or the table of images that are not
PRINTED_FAULTS = 20


def open_source(model: AnyModel, path: Path) -> Source:
    """It is quick, so that all inputs are checked first. The table's paths are absolute."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        files, warnings = walk(path)
        found = Listing(path, table_of({"path": files}), "folder", warnings=warnings)
    elif path.suffix.lower() == ".npz":
        return features_of_this_model(model, path)
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        found = read_csv_set(path, to_embed=True)
        tidy(found)
        try:
            check_times(found.table.time, found.table.camera)
        except InputError as error:  # every command can go by looks alone
            found.warnings.append(f"{path}: {error} Its times are not used.")
            found.table["time"] = ""
    else:
        check_not_packed(path)
        found = Listing(path.parent, table_of({"path": [path.name]}), "image")
    return listed_source(found)


def listed_source(found: Listing) -> pd.DataFrame:
    for warning in found.warnings:
        log.warning(warning)
    return found.table.assign(path=pd.Series(found.files, dtype=object))


def table_source(given: pd.DataFrame) -> pd.DataFrame:
    """From a user's DataFrame with the columns of a CSV, of any types."""
    if "path" not in given or given.empty or given.path.isna().any():
        raise InputError("A DataFrame of images needs at least one row, and a `path` in each.")
    texts = {
        column: ["" if pd.isna(cell) else str(cell) for cell in given[column]]
        for column in ("path", *KNOWN)
        if column in given
    }
    found = Listing(Path(), table_of(texts), "table")
    with within("The DataFrame"):
        if any(found.table.camera) and not all(found.table.camera):
            raise InputError("give every image a camera, or none.")
        tidy_and_check(found)
    return listed_source(found)


def features_of_this_model(model: AnyModel, path: Path) -> StoredFeatures:
    features = read_features(path)
    if features.model != model.fingerprint:
        raise InputError(f"{path} was made by another model. Run `clepr embed` again with this one.")
    if (width := features.embeddings.shape[1]) != model.dimensions:
        raise InputError(f"{path} has {width} values an image, and the model gives {model.dimensions}. Embed again.")
    if not len(features):
        raise InputError(f"{path} holds no images.")
    return features


def table_of_source(source: Source) -> pd.DataFrame:
    return source.table if isinstance(source, StoredFeatures) else source


def paths_of(source: Source) -> list[str]:
    return list(table_of_source(source).path)


def features_of(
    model: AnyModel, source: Source, earlier: StoredFeatures | None = None
) -> tuple[StoredFeatures, list[str]]:
    """With the images that were left out because they cannot be read, each with its reason.

    A file whose content is among the `earlier` features is not embedded again.
    """
    if isinstance(source, StoredFeatures):
        return source, []
    paths = paths_of(source)
    hashes = list(map(file_hash, paths))  # first, so that a file that changes meanwhile counts as changed
    embeddings, is_new = np.empty((len(paths), model.dimensions), np.float32), np.ones(len(paths), bool)
    if earlier is not None:
        row_of = {content: row for row, content in enumerate(earlier.table.hash) if content}
        rows = np.array([row_of.get(content, -1) for content in hashes])
        is_new = rows < 0
        embeddings[~is_new] = earlier.embeddings[rows[~is_new]]
        log.info(f"{is_new.sum():,} of {len(paths):,} images are new or have changed.")
    faults: dict[int, str] = {}
    if len(new := np.flatnonzero(is_new)):
        embeddings[new], faults = model.embed_readable([paths[row] for row in new])
    left_out = list(faults.values())
    if len(faults) == len(paths):
        raise UnreadableImages(left_out[:PRINTED_FAULTS], len(paths), len(faults))
    features = StoredFeatures.of(dict(source.items()) | {"hash": hashes}, paths, embeddings, model.fingerprint)
    if faults:
        first = f", of which these are the first {PRINTED_FAULTS}" if len(faults) > PRINTED_FAULTS else ""
        heading = f"Images that cannot be read are left out ({len(faults):,} of {len(paths):,}{first})"
        log.warning(listing(heading, left_out[:PRINTED_FAULTS]))
        features = features[np.setdiff1d(np.arange(len(paths)), new[list(faults)])]
    return features, left_out


def features_in_memory(model: AnyModel, images: Sequence[ImageLike]) -> StoredFeatures:
    """An image with no path is named by its place in the list."""
    embeddings, faults = model.embed_readable(images)
    if faults:
        raise UnreadableImages(list(faults.values())[:PRINTED_FAULTS], len(images), len(faults))
    names = [
        os.path.abspath(each) if isinstance(each, str | os.PathLike) else f"image {place}"
        for place, each in enumerate(images)
    ]
    return StoredFeatures.of({}, names, embeddings, model.fingerprint)
