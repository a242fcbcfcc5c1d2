import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from clepr.evaluation.label_quality import pairwise
from clepr.evaluation.ranking import score_rows, scores_with_times
from clepr.labels.travel_times import TravelTimes
from clepr.methods.builtin import camera_contrast
from clepr.models.feature_file import StoredFeatures, save_features
from clepr.models.model_file import read_model, save_model
from clepr.report.travel_times import travel_times_figure
from clepr.training.held_out import held_out
from clepr.training.loop import Trainer
from tests.gpu.conftest import on_gpu, pretend_gpu_only
from tests.helpers import adapted, clepr, curves_of, model_bytes, refusal, synthetic
from tests.test_tracks_and_times import WALK, site, travel_times_of


def footage():
    """A prepared set of tracks of two frames. Everyone reaches the second camera after the same walk."""
    data = synthetic(identities=60, shots=4)
    table = data.manifest
    arrivals = np.random.default_rng(0).uniform(0, 7200, 64)[table.identity.astype(int)]
    times = arrivals + WALK * table.camera.astype(int) + np.random.default_rng(1).uniform(0, 3, len(table))
    return replace(data, manifest=table.assign(track=table.identity, time=times.astype(str)))


def table_of(sightings, truth):
    tracks = np.where(sightings.tracks < 0, "", sightings.tracks.astype(str))
    known = {"camera": np.array(sightings.camera_names)[sightings.cameras], "track": tracks, "time": sightings.times}
    return pd.DataFrame(known | {"identity": truth, "picture": range(len(truth))}).astype(str)


@pytest.fixture(scope="module")
def travel_times():
    return travel_times_of(*site(identities=300, timed=True, seed=1)[:2])


@pytest.fixture
def feature_file(model_path, travel_times):
    """Writes model.safetensors, which knows the way, and gives a function that stores features as that model's."""
    stored = read_model(model_path)
    save_model(Path("model.safetensors"), stored.encoder, {}, {"similarity": 0.4}, True, travel_times)

    def write(name, features, table):
        embeddings = torch.nn.functional.normalize(features[:, : stored.encoder.dimensions]).numpy()
        paths = [f"{row}.png" for row in table.index]
        save_features(Path(name), StoredFeatures.of(table, paths, embeddings, stored.fingerprint))

    return write


def found(*options):
    clepr("search", "model.safetensors", "q.npz", "g.npz", "--out", "m.csv", *options)
    matches = pd.read_csv("m.csv")
    return matches.assign(
        **{side: matches[side].str.extract(r"(\d+)\.png")[0].astype(int) for side in ("query", "match")}
    )


def test_training_stores_the_travel_times(params, tmp_path):
    run, target = params(method="camera_contrast", source="none"), footage()
    folder = adapted(run, tmp_path, target)
    learnt = read_model(folder / "model.safetensors").travel_times
    assert learnt == TravelTimes.from_json(json.loads((folder / "training" / "run.json").read_text())["travel_times"])
    (route,) = learnt.routes
    assert route.edges[np.argmax(route.log_ratios)] == pytest.approx(WALK, abs=4)
    left_in_one_camera = target.split("train").manifest.identity[held_out(run, target)].nunique()
    assert curves_of(folder).clusters.iloc[-1] == 60 - left_in_one_camera


@pytest.mark.slow
@pretend_gpu_only
def test_tracks_and_times_keep_their_tensors_on_the_gpu(params, tmp_path, monkeypatch):
    monkeypatch.setattr("clepr.models.inference.PIXELS_PER_BATCH", {"cuda": 32 * 16 * 64})  # it fills up each batch
    run = params(method="camera_contrast", source="none", camera_contrast={"epochs": 1})
    with on_gpu():
        folder = adapted(run, tmp_path, footage())
    assert read_model(folder / "model.safetensors").travel_times


@pytest.mark.slow
def test_a_resumed_run_keeps_its_passes(params, tmp_path, monkeypatch):
    run, frames = params(method="camera_contrast", source="none"), synthetic(identities=30)
    whole, train_epoch = model_bytes(run, tmp_path / "whole", frames), Trainer.train_epoch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer, "train_epoch", lambda self, epoch, *rest: 1 / 0 if epoch else train_epoch(self, 0, *rest)
        )
        adapted(run, tmp_path / "cut", frames)
    assert model_bytes(run, tmp_path / "cut", frames) == whole


@pytest.mark.parametrize(("method", "says_so"), [("spcl", True), ("camera_contrast", False)])
def test_the_papers_methods_say_that_they_leave_tracks_and_times_unused(method, says_so, params, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "clepr"):
        adapted(params(method=method, source="none"), tmp_path, footage())
    assert ("leaves the target's tracks and times unused" in caplog.text) == says_so


@pytest.mark.parametrize(("clustered", "warns"), [(4, True), (8, False)])
def test_training_on_almost_nothing_warns(clustered, warns, params, tmp_path, monkeypatch, caplog):
    labels = np.where(np.arange(60) < clustered, np.arange(60) % 2, -1)
    monkeypatch.setattr(camera_contrast, "camera_labels", lambda *_: labels)
    adapted(params(method="camera_contrast", source="none"), tmp_path)
    assert ("may be worse" in caplog.text) == warns


def test_scores_with_times_stand_beside_those_by_looks(travel_times):
    features, sightings, truth = site(spread=2.5, timed=True)
    table = table_of(sightings, truth).assign(split=np.where(sightings.cameras == 1, "query", "gallery"))
    by_looks = score_rows(table, features.numpy()).in_percent()
    assert scores_with_times(table, features.numpy(), travel_times)["with_times"]["mAP"] > by_looks["mAP"] + 30
    assert scores_with_times(table, features.numpy(), TravelTimes()) == {"with_times": by_looks}
    elsewhere = table.assign(camera="new " + table.camera)
    assert scores_with_times(elsewhere, features.numpy(), travel_times) == {"with_times": by_looks}
    assert scores_with_times(table.assign(time=""), features.numpy(), travel_times) == {}


def test_search_uses_times_where_it_can_and_looks_where_it_cannot(feature_file):
    features, sightings, truth = site(spread=2.0, timed=True)
    table, is_query = table_of(sightings, truth), sightings.cameras == 1
    feature_file("g.npz", features[~is_query], table[~is_query])
    feature_file("q.npz", features[is_query], table[is_query])
    timed, by_looks = found("--top", 1), found("--top", 1, "--no-times")
    right = [(truth[each["query"]] == truth[each.match]).mean() for each in (timed, by_looks)]
    assert right[0] > right[1] + 0.2
    assert (timed.similarity <= by_looks.similarity).all()
    for unknown in ({"time": ""}, {"camera": "new"}):
        feature_file("q.npz", features[is_query], table[is_query].assign(**unknown))
        assert found("--top", 1).equals(by_looks)


@pytest.mark.parametrize("times", ["--times", "--no-times"])
def test_search_leaves_out_the_querys_own_track(times, feature_file):
    features, sightings, truth = site(identities=5, frames=4, tracked=True, timed=True)
    table = table_of(sightings, truth).assign(track=truth.astype(str))  # the same names in each camera
    feature_file("q.npz", features[:1], table[:1])
    feature_file("g.npz", features, table)
    matches = found("--top", 100, times)
    assert sorted(matches.match) == list(range(4, 60))
    assert matches["rank"].tolist() == list(range(1, 57))
    assert len(found("--top", 100, "--own-track", times)) == 60
    feature_file("g.npz", features[:4], table[:4])
    assert "--own-track" in refusal("search", "model.safetensors", "q.npz", "g.npz", times)


def test_group_uses_times(feature_file):
    features, sightings, truth = site(spread=1.6, timed=True)
    feature_file("g.npz", features, table_of(sightings, truth))
    scores = []
    for times in ("--times", "--no-times"):
        clepr("group", "model.safetensors", "g.npz", "--out", "g.csv", times)
        precision, recall = pairwise(pd.read_csv("g.csv").group.to_numpy(), truth)
        scores.append(2 * precision * recall / (precision + recall))
    assert scores[0] > scores[1] + 0.2


def test_the_figure_names_each_routes_commonest_gap(travel_times):
    assert travel_times_figure(TravelTimes()) is None
    titles = [axes.get_title().split() for axes in travel_times_figure(travel_times).figure.axes]
    assert [title[0] + title[2] for title in titles] == ["ab:", "ac:", "bc:"]
    assert [int(title[-2]) for title in titles] == pytest.approx([WALK, 2 * WALK, WALK], abs=4)
