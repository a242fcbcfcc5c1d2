import dataclasses
import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load, load_file

from clepr.common.errors import InputError
from clepr.methods.builtin.mmt import Mmt
from clepr.models.model_file import read_model
from clepr.project.catalogue import CLUSTERINGS, SPCL_ABLATIONS
from clepr.training.loop import Trainer
from clepr.training.preflight import check_target
from tests.helpers import ADAPTING, ROOT, TEACHING, adapted, curves_of, model_bytes, synthetic

TRACES = ROOT / "tests" / "stored" / "loss_traces.json"
TERMS = ["loss", "ce", "ce_soft", "triplet", "triplet_soft", "contrast", "source", "cluster", "proxy"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the traces are a CPU's: dropout draws differently on a GPU")
@pytest.mark.parametrize("method", ["pretrain", *ADAPTING])
def test_losses_follow_their_stored_trace(method, params, tmp_path):
    """Where a method is changed on purpose, run this with CLEPR_WRITE_TRACES=1."""
    short = {"epochs": 2, "steps": 2, "lr": 1e-4}
    name = "source_only" if method == "pretrain" else method
    folder = adapted(params(method=name, **{"pretrain": short, method: short}), tmp_path)
    path = tmp_path / "pretrained" / "curves1.csv" if method == "pretrain" else folder / "training" / "curves.csv"
    trace = pd.read_csv(path).filter(TERMS).dropna(axis=1).to_dict("list")
    stored = json.loads(TRACES.read_text())
    if os.environ.get("CLEPR_WRITE_TRACES"):
        TRACES.write_text(json.dumps(stored := stored | {method: trace}, indent=1) + "\n")
    assert trace == {term: pytest.approx(values, rel=2e-3) for term, values in stored[method].items()}


@pytest.mark.slow
@pytest.mark.parametrize("method", ADAPTING)
def test_the_targets_identities_and_test_split_never_steer_training(method, params, tmp_path):
    run, target = params(method=method, precision="auto", deterministic=True), synthetic()
    first = model_bytes(run, tmp_path, target)
    precision = curves_of(tmp_path / "run").precision
    manifest, is_train = target.manifest.copy(), target.manifest.split == "train"
    manifest.loc[is_train, "identity"] = np.random.default_rng(0).permutation(manifest.identity[is_train])
    assert model_bytes(run, tmp_path, dataclasses.replace(target, manifest=manifest)) == first
    assert not curves_of(tmp_path / "run").precision.equals(precision)
    assert model_bytes(run, tmp_path, target.split("train")) == first
    other_seed = load(model_bytes(run.overlay({"seed": 1}), tmp_path))
    assert not torch.equal(other_seed["neck.weight"], load(first)["neck.weight"])


@pytest.mark.slow
@pytest.mark.parametrize("variant", SPCL_ABLATIONS[1:5] + CLUSTERINGS[1:], ids=lambda variant: variant.label)
def test_each_spcl_ablation_changes_the_training(variant, params, tmp_path):
    target = synthetic(identities=16, shots=4, noise=90)
    usual = curves_of(adapted(params(method="spcl"), tmp_path, target))
    assert usual.unclustered.min() > 0
    changed = curves_of(adapted(params(method="spcl", **variant.overrides), tmp_path, target))
    assert changed.loss.notna().all()
    assert not np.allclose(changed.loss, usual.loss)


def test_clepr_keeps_a_growing_share(params, tmp_path):
    assert curves_of(adapted(params(p0=0.5), tmp_path)).kept_share.tolist() == [0.5, 1]


def test_teachers_are_the_students_running_average(params, tmp_path, monkeypatch):
    seen, after_step = [], Mmt.after_step

    def watched(self, step):
        after_step(self, step)
        seen.append([each[0].encoder.neck.weight.detach().clone() for each in (self.students, self.teachers)])

    monkeypatch.setattr(Mmt, "after_step", watched)
    folder = adapted(params(method="mmt", mmt={"teacher_momentum": 0.6, "lr": 0.01}), tmp_path)
    expected = 0
    for momentum, (student, teacher) in zip([0, 0.5, 0.6, 0.6], seen, strict=True):
        expected = momentum * expected + (1 - momentum) * student
        torch.testing.assert_close(teacher, expected)
    torch.testing.assert_close(load_file(folder / "model.safetensors")["neck.weight"], expected.cpu())


def test_with_few_labels_the_batch_shrinks_and_the_log_says_so(params, tmp_path, logged):
    adapted(params(method="mmt", mmt={"clusters": 2}), tmp_path)
    assert "only 2 labels, so the batch shrinks to 8 images" in logged.text


@pytest.mark.slow
@pytest.mark.parametrize("method", ["spcl", "cluster_contrast"])
@pytest.mark.parametrize(
    ("bad", "found"), [({"radius": 0.03, "k1": 4, "k2": 1, "min_points": 5}, "no cluster"), ({"k1": 60}, "one cluster")]
)
def test_useless_clusters_stop_the_run_with_advice_that_works(method, bad, found, params, tmp_path):
    with pytest.raises(InputError, match=found) as error:
        adapted(params(method=method, source="none", **{method: bad}), tmp_path)
    advice = {key: json.loads(value) for key, value in re.findall(rf"`{method}\.(\w+)` = ([\d.]+)", str(error.value))}
    assert advice
    adapted(params(method=method, source="none", **{method: bad | advice | {"epochs": 1}}), tmp_path)


def test_more_clusters_than_images_are_refused_before_training(params, tmp_path):
    with pytest.raises(InputError, match=r"`clepr\.clusters` is 61.*auto"):
        check_target(params(clepr={"clusters": 61}), synthetic(), synthetic())
    assert 2 <= curves_of(adapted(params(method="mmt", mmt={"clusters": "auto"}), tmp_path)).clusters[0] <= 15


def test_a_parameter_that_the_optimiser_would_miss_is_refused(params, tmp_path, monkeypatch):
    relabel = Mmt.relabel

    def with_a_new_classifier(self, epoch):
        self.late = torch.nn.Linear(2, 2)
        return relabel(self, epoch)

    monkeypatch.setattr(Mmt, "relabel", with_a_new_classifier)
    with pytest.raises(InputError, match=r"`late\.weight` was made after `__init__`"):
        adapted(params(method="mmt", source="none"), tmp_path)


def test_a_nan_stops_the_run_and_keeps_the_last_good_state(params, tmp_path, monkeypatch):
    calls = iter(range(100))
    monkeypatch.setattr(
        "clepr.methods.builtin.clepr.contrast_term", lambda *args: args[1].mean() * (np.nan if next(calls) == 3 else 0)
    )
    with pytest.raises(InputError, match="`contrast` is not finite at step 2 of epoch 2"):
        adapted(params(), tmp_path)
    assert not (tmp_path / "run" / "model.safetensors").exists()
    (path,) = Path("data/resume").glob("*/state.pt")
    assert all(tensor.isfinite().all() for tensor in torch.load(path)["method"].values())


ODD_SETS = {
    "one camera": {"cameras": 1},
    "no camera": {"cameras": 0},
    "two identities": {"identities": 2},
    "all alike": {"identities": 1, "shots": 20, "noise": 0},
    "fewer than a batch": {"identities": 3, "shots": 2},
    "each image once": {"identities": 9, "shots": 1},
    "a camera for each shot": {"identities": 2, "shots": 9, "cameras": 9},
    "three images": {"identities": 3, "shots": 1},
}


@pytest.mark.slow
@pytest.mark.parametrize("method", ADAPTING)
@pytest.mark.parametrize("odd", ODD_SETS)
def test_odd_sets_end_in_a_model_or_a_message(method, odd, params, tmp_path):
    seed = list(ODD_SETS).index(odd)
    target = synthetic(**ODD_SETS[odd], seed=seed)
    own = {"clusters": "auto" if seed % 2 else 2} if method in TEACHING else {}
    run = params(method=method, source="none", seed=seed, **{method: own})
    try:
        check_target(run, synthetic(0, tested=0), target)
        weights = load(model_bytes(run, tmp_path, target))
    except InputError as error:
        assert "camera" not in odd or "each shot" in odd
        assert re.search(r"too few or too alike|gives \d+ clusters|needs 4 or more", str(error))
    else:
        assert all(tensor.isfinite().all() for tensor in weights.values())


@pytest.mark.slow
@pytest.mark.parametrize("method", ["source_only", *ADAPTING])
def test_each_steps_augmentation_networks_and_losses_compile_as_one_graph(method, params, tmp_path, monkeypatch):
    gradients, checked = Trainer.gradients, []

    def compared(self, drawn):
        def loss():
            batches = [feed.batch(each, torch.float32) for feed, each in zip(self.feeds, drawn, strict=True)]
            return self.method(*batches)["loss"]

        if not checked and (self.title == method or method == "source_only"):
            torch.compiler.reset()
            for function in (torch.compile(loss, backend="eager", fullgraph=True), loss):
                torch.manual_seed(0)
                checked.append(function().item())
        return gradients(self, drawn)

    monkeypatch.setattr(Trainer, "gradients", compared)
    adapted(params(method=method), tmp_path)
    assert checked[0] == pytest.approx(checked[1], rel=1e-3)


def test_source_only_ships_the_source_network_with_its_threshold(params, tmp_path):
    shipped = read_model(adapted(params(method="source_only"), tmp_path) / "model.safetensors")
    network = read_model(tmp_path / "pretrained" / "network1.safetensors")
    assert shipped.fingerprint == network.fingerprint
    assert shipped.threshold == network.threshold is not None
