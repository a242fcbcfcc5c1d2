"""The demo with its real network, on a shorter schedule."""

from pathlib import Path

import pytest
import torch

from clepr.demo.domains import DOMAINS, write_domain
from clepr.evaluation.results import score_features
from clepr.models.model_file import read_model
from clepr.settings.params import read_params
from clepr.training.adaptation import adapt
from clepr.training.engine import Engine
from clepr.training.extraction import TEST_SPLITS, extract_splits
from clepr.training.pretraining import pretrain
from clepr.training.resume import Checkpoint
from tests.helpers import ROOT, prepared

SHORTER = {"pretrain": {"steps": 10}, "clepr": {"epochs": 4, "steps": 15}, "curve_images": 0}


@pytest.mark.slow
def test_clepr_gains_ten_points():
    run = read_params(ROOT / "params.yaml").overlay(SHORTER)
    for name in DOMAINS:
        write_domain(Path("images", name), name, run.demo)
    source, target = (prepared(f"images/{name}", name, run.size) for name in (run.source, run.target))
    engine = Engine(run)
    pretrain(run, engine, source, Path("pretrained"), Checkpoint())
    adapt(run, engine, (source, target), Path("pretrained"), Path("run"), Checkpoint())

    def mean_precision(model):
        extract_splits(engine, read_model(Path(model)), target, run.sets[run.target], TEST_SPLITS, Path("features"))
        return score_features(target, Path("features")).mAP

    assert read_model(Path("run/model.safetensors")).needs_float32 == (engine.dtype != torch.bfloat16)
    assert mean_precision("run/model.safetensors") > mean_precision("pretrained/network1.safetensors") + 0.1
