import numpy as np
import pytest
import torch
from PIL import Image

import clepr
from clepr.data import images
from clepr.labels.clustering import dbscan
from clepr.models.model_file import read_model
from clepr.training.engine import Engine
from clepr.training.loop import Trainer
from tests.helpers import ADAPTING, TEACHING, adapted, curves_of, model_bytes, reference, synthetic

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.fixture(autouse=True)
def usual_algorithms():
    yield
    torch.use_deterministic_algorithms(False)


def losses(run, folder):
    return curves_of(adapted(run, folder)).loss.tolist()


def gentle(params, method, **overrides):
    own = {"steps": 5, "lr": 1e-5} | ({"dropout": 0} if method in TEACHING else {})
    return params(method=method, **{method: own}, **overrides)


@pytest.mark.parametrize("method", ADAPTING)
def test_graphs_on_the_gpu_take_the_cpus_steps(method, params, tmp_path, monkeypatch):
    on_gpu = losses(gentle(params, method), tmp_path)
    monkeypatch.setattr("clepr.training.engine.best_device", lambda: torch.device("cpu"))
    assert on_gpu == pytest.approx(losses(gentle(params, method), tmp_path), rel=0.01, abs=1e-3)


@pytest.mark.parametrize("method", ADAPTING)
def test_no_step_waits_for_the_gpu(method, params, tmp_path, monkeypatch):
    def strict_after_the_recording(steps, *_):
        for step in steps:
            torch.cuda.set_sync_debug_mode("error" if step >= 2 else "default")
            yield step
        torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr("clepr.training.loop.track", strict_after_the_recording)
    try:
        assert np.isfinite(losses(gentle(params, method, precision="auto"), tmp_path)).all()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("method", ADAPTING)
def test_a_deterministic_run_has_the_same_bytes_when_resumed(method, params, tmp_path, monkeypatch):
    run = params(method=method, precision="auto", deterministic=True)
    unbroken, train_epoch = model_bytes(run, tmp_path), Trainer.train_epoch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer, "train_epoch", lambda self, epoch, labels: 1 / 0 if epoch else train_epoch(self, epoch, labels)
        )
        adapted(run, tmp_path)
    assert model_bytes(run, tmp_path) == unbroken


def test_compiled_steps_equal_eager_ones(params, tmp_path):
    run = gentle(params, "spcl", source="none")
    assert losses(run.overlay({"compile": True}), tmp_path) == pytest.approx(losses(run, tmp_path), rel=0.01)


def test_a_streamed_store_equals_a_resident_one(params, tmp_path, monkeypatch):
    run = params(method="spcl", deterministic=True)
    assert Engine(run).images(synthetic()).resident is not None
    resident = model_bytes(run, tmp_path)
    monkeypatch.setattr(images, "RESIDENT_SHARE", 0)
    assert model_bytes(run, tmp_path) == resident


def test_labels_on_the_gpu_match_the_authors():
    given = reference("spcl_labels")
    assert dbscan(clepr.jaccard_graph(given["features"].cuda()), 0.6, 4).tolist() == given["dbscan"].tolist()


def test_embeddings_agree_with_the_cpus(params, tmp_path):
    model_path = adapted(params(method="camera_contrast", precision="auto"), tmp_path) / "model.safetensors"
    pixels = synthetic().pixels
    expected = read_model(model_path).encoder.eval()(torch.from_numpy(pixels)).embedding.detach().numpy()
    assert (clepr.load(model_path).embed(map(Image.fromarray, pixels)) * expected).sum(1).min() >= 0.999
