"""A feature file that grows and shrinks with its images."""

from pathlib import Path

from clepr.common.errors import InputError
from clepr.common.files import check_not_named
from clepr.common.progress import log
from clepr.models.feature_file import StoredFeatures, save_features
from clepr.use.changes import without_changed
from clepr.use.lazy_model import AnyModel
from clepr.use.sources import Source, features_of, features_of_this_model, paths_of


def embed_into(path: Path, model: AnyModel, source: Source) -> None:
    """Afterwards the file holds exactly the source's images. Those that it held already are not embedded again."""
    check_not_named(path, paths_of(source))
    if isinstance(source, StoredFeatures):
        source = without_changed(model, source)
    features, left_out = features_of(model, source, _earlier(model, path))
    save_features(path, features, left_out)
    log.info(f"{len(features):,} embeddings of {model.dimensions} values: {path}")
    if left_out:
        log.info(f"Its array `left_out` lists the {len(left_out):,} images that could not be read.")


def _earlier(model: AnyModel, path: Path) -> StoredFeatures | None:
    try:
        return features_of_this_model(model, path)
    except (InputError, OSError):  # there is none, or it is empty, damaged or another model's
        return None
