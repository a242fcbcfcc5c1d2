"""A prepared set's splits to feature files."""

import os
from collections.abc import Iterable
from pathlib import Path

from clepr.common.files import write_text
from clepr.data.prepared import Prepared
from clepr.models.feature_file import StoredFeatures, save_features
from clepr.models.model_file import StoredModel, read_model
from clepr.settings.schema import DataSet, Params
from clepr.training.engine import Engine
from clepr.training.preflight import announce_embedding

TEST_SPLITS = ("query", "gallery")
PIXELS_WORTH_AN_ESTIMATE = 2**24


def extract_splits(
    engine: Engine, model: StoredModel, data: Prepared, origin: DataSet, splits: Iterable[str], folder: Path
) -> None:
    """`origin` says where the images are now, so that the files can be opened from anywhere."""
    parts = {name: split for name in splits if len(split := data.split(name))}
    if not parts:  # DVC warns of an empty folder
        write_text(folder / "none.txt", "The set has no labelled query and gallery, so there is nothing to score.\n")
    count = sum(map(len, parts.values()))
    if count * data.size[0] * data.size[1] >= PIXELS_WORTH_AN_ESTIMATE:
        announce_embedding(engine, model.encoder.architecture, count)
    for name, split in parts.items():
        embeddings = engine.embed(model.encoder, engine.images(split), exact=model.needs_float32).cpu().numpy()
        paths = [os.path.abspath(os.path.join(origin.root, path)) for path in split.manifest.path]
        save_features(folder / f"{name}.npz", StoredFeatures.of(split.manifest, paths, embeddings, model.fingerprint))


def extract_run(
    run: Params, engine: Engine, sets: tuple[Prepared, Prepared], splits: Iterable[str], run_folder: Path
) -> None:
    """The target's `splits`, and the source's test split, through the source's own BatchNorms if it has them."""
    source, target = sets
    model, features = read_model(run_folder / "model.safetensors"), run_folder / "features"
    extract_splits(engine, model, target, run.all_sets[run.target], splits, features)
    if source.has_test:
        own = run_folder / "training" / "source_model.safetensors"
        model = read_model(own) if own.exists() else model
        extract_splits(engine, model, source, run.all_sets[run.source], TEST_SPLITS, features / "source")
