"""The demo with its real network, on a shorter schedule."""

from pathlib import Path

import torch

from clepr.data.prepared import open_prepared, prepare
from clepr.demo.domains import DOMAINS, write_domain
from clepr.evaluation.results import score_features
from clepr.models.model_file import read_model
from clepr.settings.params import read_params
from clepr.settings.schema import DataSet
from clepr.training.engine import Engine
from clepr.training.extraction import TEST_SPLITS, extract_splits
from clepr.training.runs import adapt, pretrain
from tests.helpers import ROOT

SHORTER = {"pretrain": {"steps": 10}, "clepr": {"epochs": 4, "steps": 15}, "curve_images": 0}


def test_clepr_gains_ten_points():
    run = read_params(ROOT / "params.yaml").overlay(SHORTER)
    for name in DOMAINS:
        write_domain(Path("images", name), name, run.demo)
        prepare(DataSet(f"images/{name}"), run.size, Path(name))
    source, target = open_prepared(Path(run.source)), open_prepared(Path(run.target))
    pretrain(run, source, Path("pretrained"))
    adapt(run, source, target, Path("pretrained"), Path("run"), Path("curves.csv"))

    def mean_precision(model):
        extract_splits(Engine(run), read_model(Path(model)).encoder, target, TEST_SPLITS, Path("features"))
        return score_features(target, Path("features")).mAP

    has_bfloat16 = Engine(run).dtype == torch.bfloat16
    assert read_model(Path("run/model.safetensors")).encoder.architecture.needs_float32 != has_bfloat16
    assert mean_precision("run/model.safetensors") > mean_precision("pretrained/network1.safetensors") + 0.1
