"""A prepared set's splits to feature files."""

from collections.abc import Iterable
from pathlib import Path

from clepr.data.prepared import Prepared
from clepr.models.encoder import Encoder
from clepr.models.feature_file import StoredFeatures, save_features
from clepr.models.model_file import fingerprint, read_model
from clepr.training.engine import Engine

TEST_SPLITS = ("query", "gallery")


def extract_splits(engine: Engine, encoder: Encoder, data: Prepared, splits: Iterable[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in splits:
        if len(split := data.split(name)):
            embeddings = engine.embed(encoder, engine.images(split)).cpu().numpy()
            save_features(
                folder / f"{name}.npz", StoredFeatures(list(split.manifest.path), embeddings, fingerprint(encoder))
            )


def extract_run(engine: Engine, source: Prepared, target: Prepared, splits: Iterable[str], run_folder: Path) -> None:
    """The target's `splits`, and the source's test split, through the source's own BatchNorms if it has them."""
    encoder = read_model(run_folder / "model.safetensors").encoder
    extract_splits(engine, encoder, target, splits, run_folder / "features")
    if source.has_test:
        own = run_folder / "training" / "source_model.safetensors"
        encoder = read_model(own).encoder if own.exists() else encoder
        extract_splits(engine, encoder, source, TEST_SPLITS, run_folder / "features" / "source")
