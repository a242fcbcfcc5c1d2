"""What pre-training and adaptation share."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clepr.common.code import code_digest
from clepr.common.files import file_hash
from clepr.data.images import Images
from clepr.data.prepared import Prepared
from clepr.evaluation.threshold import find_threshold, threshold_rows
from clepr.methods.base import Labelled, Task
from clepr.models.encoder import Encoder
from clepr.models.inference import place
from clepr.models.model_file import read_model
from clepr.models.start import earlier_model, starting_encoder, with_plain_head
from clepr.settings.schema import NO_SOURCE, Params, Size
from clepr.training.engine import Engine
from clepr.training.loop import Row

# `dvc plots` fails on a missing column, so every method writes these.
PLOTTED = ["epoch", "loss", "ce", "ce_soft", "triplet", "triplet_soft", "contrast"]
PLOTTED += ["kept_share", "clusters", "unclustered", "mAP"]


def network_path(folder: Path, number: int) -> Path:
    return folder / f"network{number + 1}.safetensors"


def pretrained_encoder(run: Params, folder: Path, number: int, size: Size) -> Encoder:
    # With no source the stored network may have another image size than the target, and is ImageNet's anyway.
    if run.source == NO_SOURCE:
        return starting_encoder(run.network, size)
    return read_model(network_path(folder, number)).encoder


def resume_key(run: Params, settings: object, sets: list[Prepared], weights: list[Path], code: list[Path]) -> str:
    """Names a resume state. It changes with the settings, the data, the starting weights and the code."""
    data = [[each.size, each.manifest.drop(columns="path").to_numpy().tolist()] for each in sets]
    starts = [file_hash(path) for path in (*weights, run.network.weights) if path]
    inputs = [settings, run.curve_images, data, starts, code_digest(*code)]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]


def task_of(
    run: Params,
    engine: Engine,
    images: Images,
    source: Labelled | None,
    seed: int,
    pretrained: Path,
    is_resumed: bool = False,
) -> Task:
    size = images.pixels.shape[1], images.pixels.shape[2]
    earlier = None if source else earlier_model(run.network, size)
    if earlier:
        place(earlier.encoder, engine.device)
    return Task(
        images,
        source,
        engine,
        seed,
        imagenet=lambda: place(with_plain_head(starting_encoder(run.network, size)), engine.device),
        pretrained=lambda number: place(
            with_plain_head(pretrained_encoder(run, pretrained, number, size)), engine.device
        ),
        is_resumed=is_resumed,
        earlier=earlier,
    )


def labelled_source(source: Prepared, engine: Engine) -> Labelled | None:
    train = source.split("train")
    return Labelled(engine.images(train), train.identities) if len(train) else None


def sampled_threshold(
    engine: Engine, encoder: Encoder, images: Images, labels: np.ndarray, labelled_by: str
) -> dict[str, Any] | None:
    rows = threshold_rows(labels)
    if not len(rows):
        return None
    return find_threshold(engine.embed(encoder, images, rows).cpu().numpy(), labels[rows], len(labels), labelled_by)


def curves_csv(curves: list[Row]) -> str:
    table = pd.DataFrame(curves)
    columns = list(dict.fromkeys([*PLOTTED, *table.columns]))
    return table.reindex(columns=columns).to_csv(index=False, float_format="%.6g", lineterminator="\n")
