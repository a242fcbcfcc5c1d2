import os
from pathlib import Path

import pandas as pd
import pytest
import yaml
from dvc.render.match import match_defs_renderers
from dvc.repo import Repo

from clepr.common.files import read_json
from clepr.project.pipeline import pipeline_text
from clepr.stages.plotted import write_plotted
from clepr.training.adaptation import adapt
from clepr.training.engine import Engine
from clepr.training.resume import Checkpoint
from tests.helpers import synthetic


def train(run, show_curves, state=None):
    sets = synthetic(0, tested=0), synthetic()
    adapt(run, Engine(run), sets, Path("pretrained"), Path("run"), Checkpoint(state), show_curves)


def drawn_epochs():
    """The epochs in each plot, as `dvc plots show` finds them."""
    with Repo(os.getcwd()) as repo:
        plots = match_defs_renderers(repo.plots.show())
    assert not any(plot.source_errors or plot.definition_errors for plot in plots)
    return {plot.renderer.name: sorted({int(row["epoch"]) for row in plot.renderer.datapoints}) for plot in plots}


def test_dvc_draws_each_epoch_as_it_ends_and_only_the_methods_own_terms(params):
    Repo.init(no_scm=True).close()
    Path("dvc.yaml").write_text(yaml.safe_dump({"plots": yaml.safe_load(pipeline_text(params()))["plots"]}))
    seen = []

    def watch(*curves):
        write_plotted(*curves)
        seen.append(drawn_epochs())

    train(params(method="camera_contrast", source="none"), watch)
    assert [plots["mAP"] for plots in seen] == [plots["metrics/losses/proxy.tsv"] for plots in seen] == [[1], [1, 2]]
    assert Path("plots/curves.csv").read_bytes() == Path("run/training/curves.csv").read_bytes()
    assert pd.read_csv("metrics/losses/proxy.tsv", sep="\t").proxy.equals(pd.read_csv("plots/curves.csv").proxy)
    train(params(method="cluster_contrast", source="none"), watch)
    assert [name for name in seen[-1] if "loss" in name] == ["metrics/losses/loss.tsv"]


def test_a_run_that_was_stopped_after_its_last_epoch_still_knows_its_terms(params):
    run, state = params(method="camera_contrast", source="none"), Path("state.pt")
    train(run, write_plotted, state)
    train(run, lambda *_: pytest.fail("It trained again."), state)
    assert {"loss", "proxy"} <= set(read_json(Path("run/training/run.json"))["loss_terms"])
