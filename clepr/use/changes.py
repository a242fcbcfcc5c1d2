"""A feature file outlives its images: a name in it may by now be another image's."""

import os

import numpy as np

from clepr.common.errors import InputError, some
from clepr.common.files import file_hash
from clepr.common.progress import log
from clepr.models.feature_file import StoredFeatures
from clepr.use.lazy_model import AnyModel

LEAST_COSINE = 0.99  # of one image's embeddings on two machines
SPOT_CHECKS = 256


def changed_rows(model: AnyModel, features: StoredFeatures, rows: np.ndarray) -> np.ndarray:
    """Those of `rows` whose file is there, and is no longer the image that was embedded."""
    paths, hashes = (features.table[column].to_numpy() for column in ("path", "hash"))
    rows = rows[[os.path.isfile(path) for path in paths[rows]]]
    is_changed = np.array([file_hash(path) for path in paths[rows]], dtype=object) != hashes[rows]
    if (is_unhashed := hashes[rows] == "").any():  # a file of format 1
        fresh, _ = model.embed_readable(list(paths[rows[is_unhashed]]))
        is_changed[is_unhashed] = (fresh * features.embeddings[rows[is_unhashed]]).sum(1) < LEAST_COSINE
    return rows[is_changed]


def without_changed(model: AnyModel, features: StoredFeatures, is_suspect: bool = False) -> StoredFeatures:
    """Less the files that have changed. With no hashes that takes as long as embedding, so a sample is tried first."""
    rows = np.arange(len(features))
    is_dear = not is_suspect and not any(features.table.hash) and len(rows) > SPOT_CHECKS
    if is_dear and not len(changed_rows(model, features, rows[:: len(rows) // SPOT_CHECKS])):
        return features
    if not len(changed := changed_rows(model, features, rows)):
        return features
    if len(changed) == len(rows):
        raise InputError("Every file of the feature file has changed since it was embedded. Run `clepr embed` again.")
    log.warning(
        f"Left out, {len(changed):,} files that have changed since `clepr embed`: {some(features[changed].paths)}."
    )
    return features[np.setdiff1d(rows, changed)]
