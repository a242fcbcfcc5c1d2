from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from clepr.common.files import read_json
from clepr.data.sightings import Sightings
from clepr.evaluation.results import evaluate_run
from clepr.evaluation.sure_pairs import find_sure_pairs
from clepr.evaluation.verdict import judge, with_second_opinion
from clepr.methods.base import Method
from clepr.models.model_file import fingerprint, read_model
from clepr.training.engine import Engine
from clepr.training.extraction import TEST_SPLITS, extract_splits
from clepr.training.held_out import held_out, some_passes
from clepr.training.runs import pretrained_encoder
from tests.helpers import adapted, clumps, curves_of, model_bytes, synthetic


@pytest.fixture
def small_sets_count(monkeypatch):
    monkeypatch.setattr("clepr.training.held_out.MANY_PASSES", 100)


@pytest.mark.parametrize(("stills", "taken"), [(499, 0), (500, 50)])
def test_a_small_set_of_stills_is_trained_on_whole(stills, taken):
    assert some_passes(Sightings.of_cameras(np.arange(stills) % 2), seed=0).sum() == taken


@pytest.mark.parametrize(("passes", "taken"), [(99, 0), (100, 10), (1000, 100), (5000, 256)])
def test_a_tenth_of_the_tracks_is_held_out_whole(passes, taken):
    tracks = np.tile(np.arange(passes), 3)
    is_held = some_passes(replace(Sightings.of_cameras(tracks % 2), tracks=tracks), seed=0)
    assert (is_held.sum(), len(set(tracks[is_held]))) == (3 * taken, taken)


@pytest.mark.parametrize("seed", range(5))
def test_on_a_small_site_everyone_keeps_two_of_three_cameras(seed):
    people, cameras = np.divmod(np.arange(105), 3)
    is_held = some_passes(replace(Sightings.of_cameras(cameras), tracks=np.arange(105)), seed)
    assert len(set(people[is_held])) == is_held.sum() == 10


@pytest.mark.parametrize(
    ("method", "tested", "count"),
    [("camera_contrast", 4, 12), ("spcl", 4, 0), ("clepr", 4, 0), ("spcl", 0, 12), ("source_only", 0, 0)],
)
def test_the_papers_methods_train_on_every_image_of_a_set_with_a_test_split(
    method, tested, count, params, small_sets_count
):
    assert held_out(params(method=method), synthetic(20, tested=tested)).sum() == count


def test_training_never_sees_the_held_out_images(params, small_sets_count, tmp_path):
    run, target = params(method="cluster_contrast", source="none"), synthetic(20, tested=0)
    is_held = held_out(run, target)

    def model_with_inverted(rows):
        pixels = target.pixels.copy()
        pixels[rows] = 255 - pixels[rows]
        return model_bytes(run, tmp_path, replace(target, pixels=pixels))

    model = model_bytes(run, tmp_path, target)
    assert curves_of(tmp_path / "run").precision.iloc[0] > 0.8  # the true labels still lie beside their images
    assert model_with_inverted(is_held) == model != model_with_inverted(np.flatnonzero(~is_held)[:1])


def exam_of(identities, tracked=False):
    """600 images from two cameras, all of them asked about."""
    texture, labels = clumps(0, 600, identities, dimensions=64, spread=0.7)
    sightings = Sightings.of_cameras(np.arange(600) // 300)
    if tracked:
        sightings = replace(sightings, tracks=sightings.cameras * identities + labels)
    return find_sure_pairs(texture, sightings, np.ones(600, bool)), labels


def test_sure_pairs_are_true_and_from_two_cameras():
    pairs, labels = exam_of(identities=300)
    assert len(pairs.queries) > 570
    assert (labels[pairs.queries] == labels[pairs.partners]).all()
    assert (pairs.queries // 300 != pairs.partners // 300).all()


def test_where_nobody_is_seen_twice_no_model_is_said_to_have_helped():
    pairs, _ = exam_of(identities=600)
    count = len(pairs.queries)
    assert count > 20
    verdict = judge(np.full(count, 0.1), np.linspace(0.9, 1, count), asked=600, start_has_texture=False)
    assert verdict.verdict == "too little to tell"
    assert "chance" in str(verdict)


def test_scores_agree_with_a_loop_and_ties_count_against_a_model():
    pairs, _ = exam_of(identities=100, tracked=True)
    embeddings, by_pass = clumps(1, 600, 100, spread=2)[0].numpy(), {}
    for query, partner, sure in zip(pairs.queries, pairs.partners, pairs.sure_passes, strict=True):
        cosines = embeddings @ embeddings[query]
        ahead = np.flatnonzero(cosines >= cosines[partner])
        frames = sum(row // 300 != query // 300 and pairs.passes[row] not in sure for row in ahead)
        by_pass.setdefault(pairs.passes[query], []).append((1 + frames / 3) ** -0.5)
    assert pairs.scores(embeddings) == pytest.approx([np.mean(by_pass[each]) for each in sorted(by_pass)], abs=1e-3)
    assert pairs.scores(np.full((600, 4), 0.5)).max() < 0.11


@pytest.mark.parametrize(
    ("change", "pairs", "asked", "start_has_texture", "word"),
    [
        (0.1, 60, 100, False, "helped"),
        (-0.1, 60, 100, False, "harmed"),
        (-0.02, 60, 100, False, "too little to tell"),
        (-0.1, 10, 12, False, "too little to tell"),
        (-0.4, 5, 5, False, "too little to tell"),
        (-0.1, 60, 250, False, "harmed"),
        (-0.1, 60, 100, True, "too little to tell"),
        (-0.3, 60, 100, True, "harmed"),
        (-0.3, 60, 250, True, "too little to tell"),
    ],
)
def test_a_verdict_needs_clear_evidence(change, pairs, asked, start_has_texture, word):
    before = np.full(pairs, 0.6)
    after = before + change + np.resize([0.2, -0.2], pairs)
    assert judge(before, after, asked, start_has_texture).verdict == word


@pytest.mark.parametrize(
    ("first", "second", "asked", "word"),
    [
        (0.02, -0.1, 100, "harmed"),
        (0.02, -0.1, 250, "too little to tell"),
        (0.02, 0.1, 100, "too little to tell"),
        (0.1, -0.1, 100, "helped"),
        (0.1, -0.1, 250, "too little to tell"),
        (-0.1, 0.1, 100, "harmed"),
    ],
)
def test_a_second_opinion_only_finds_harm_where_the_first_saw_no_gain(first, second, asked, word):
    def verdict(change, before=0.7):
        return judge(np.full(60, before), before + change + np.resize([0.2, -0.2], 60), asked, False)

    assert with_second_opinion(verdict(first), lambda: verdict(second)).verdict == word
    assert with_second_opinion(verdict(first, before=0.4), lambda: verdict(second)) == verdict(first, before=0.4)


@pytest.fixture
def ruined(monkeypatch, small_sets_count):
    """Every method ends with a model that keeps one dimension of its embedding."""

    def finish(method):
        encoder = method.current()
        if encoder.whitening:
            encoder.without_last_layer()
        encoder.whiten(torch.zeros(encoder.dimensions), torch.eye(encoder.dimensions)[:, :1])
        return {"target": encoder}

    monkeypatch.setattr(Method, "finish", finish)


def two_cameras(tested=0):
    return synthetic(80, shots=2, tested=tested, noise=10)


@pytest.mark.parametrize("steps", [0, 2])
def test_our_method_falls_back_on_harm_and_says_so(steps, params, ruined, logged, tmp_path):
    run, target = params(method="camera_contrast", source="none", camera_contrast={"steps": steps}), two_cameras()
    folder = adapted(run, tmp_path, target)
    start = pretrained_encoder(run, Path(), 0, target.size)
    assert read_model(folder / "model.safetensors").fingerprint == fingerprint(start)
    assert read_model(folder / "training" / "adapted_model.safetensors").encoder.dimensions == 1
    evaluate_run((synthetic(0, tested=0), target), folder, Path("scores.json"))
    found = read_json(Path("scores.json"))["adapting"]
    assert (found["verdict"], found["model"], found["asked"]) == ("harmed", "before", 16)
    assert [record.levelname for record in logged.records if "Adapting did harm" in record.message] == ["WARNING"]


def test_a_papers_method_keeps_its_model_and_the_test_split_tells_of_the_harm(params, ruined, tmp_path):
    run, target = params(method="cluster_contrast", source="none"), synthetic(tested=30)
    folder = adapted(run, tmp_path, target)
    model, start = read_model(folder / "model.safetensors"), read_model(Path("pretrained/network1.safetensors"))
    assert model.encoder.dimensions == 1
    for each, place in (model, folder / "features"), (start, Path("before")):
        extract_splits(Engine(run), each, target, run.sets["b"], TEST_SPLITS, place)
    evaluate_run((synthetic(0, tested=0), target), folder, Path("scores.json"), Path("before"))
    scores = read_json(Path("scores.json"))
    assert (scores["adapting"]["verdict"], scores["adapting"]["model"]) == ("harmed", "adapted")
    assert "scores below the network" in scores["note"]


def test_a_sound_model_is_kept_whatever_the_labels_the_test_split_and_a_resume(
    params, small_sets_count, tmp_path, monkeypatch
):
    run = params(method="camera_contrast", source="none")
    found = read_json(adapted(run, tmp_path / "first", two_cameras(tested=30)) / "training" / "run.json")["adapting"]
    assert found["model"] == "adapted"
    assert found["after"] > 80

    labelled = two_cameras(tested=30).split("train")
    target = replace(labelled, manifest=labelled.manifest.assign(identity=""), summary=two_cameras().summary)
    with monkeypatch.context() as patch:
        patch.setattr("clepr.training.adaptation.did_adapting_help", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            adapted(run, tmp_path / "second", target)
    assert read_json(adapted(run, tmp_path / "second", target) / "training" / "run.json")["adapting"] == found
