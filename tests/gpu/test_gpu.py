import numpy as np
import pytest
import torch
from PIL import Image

import clepr
from clepr.data.images import Images
from clepr.labels.clustering import dbscan
from clepr.labels.kmeans import kmeans
from clepr.models.inference import Embedder
from clepr.models.model_file import read_model
from clepr.training.engine import Engine
from clepr.training.loop import Trainer
from clepr.training.memory import MemoryPlan
from tests.gpu.conftest import HAS_GPU, on_cpu, on_gpu, real_gpu_only
from tests.helpers import (
    ADAPTING,
    ROOT,
    TEACHING,
    adapted,
    clumps,
    curves_of,
    model_bytes,
    reference,
    shell,
    synthetic,
)

# test_pretend takes every method through the pretend GPU, so there two are enough.
METHODS = ADAPTING if HAS_GPU else ("spcl", "camera_contrast")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("clepr.models.inference.PIXELS_PER_BATCH", dict.fromkeys(("cpu", "cuda"), 32 * 16 * 32))


def losses(run, folder):
    return curves_of(adapted(run, folder)).loss.tolist()


def gentle(params, method, **overrides):
    own = {"steps": 5, "lr": 1e-5} | ({"dropout": 0} if method in TEACHING else {})
    return params(method=method, **{method: own}, **overrides)


def planned(monkeypatch, **plan):
    start = Engine.__init__

    def with_plan(self, params):
        start(self, params)
        self.memory = MemoryPlan(**plan)

    monkeypatch.setattr(Engine, "__init__", with_plan)


@real_gpu_only
@pytest.mark.parametrize("method", ADAPTING)
def test_graphs_on_the_gpu_take_the_cpus_steps(method, params, tmp_path):
    fast = losses(gentle(params, method), tmp_path)
    with on_cpu():
        assert fast == pytest.approx(losses(gentle(params, method), tmp_path), rel=0.01, abs=1e-3)


@real_gpu_only
@pytest.mark.parametrize("has_bfloat16", [True, False])
@pytest.mark.parametrize("method", ADAPTING)
def test_no_step_waits_for_the_gpu(method, has_bfloat16, params, tmp_path, monkeypatch):
    def strict_after_the_recording(steps, *_):
        for step in steps:
            torch.cuda.set_sync_debug_mode("error" if step >= 2 else "default")
            yield step
        torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr("clepr.training.loop.track", strict_after_the_recording)
    try:
        with on_gpu(has_bfloat16):
            assert np.isfinite(losses(gentle(params, method, precision="auto"), tmp_path)).all()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_deterministic_run_in_float16_has_the_same_bytes_when_resumed(method, params, tmp_path, monkeypatch):
    run = params(method=method, source="none", precision="auto", deterministic=True)
    train_epoch = Trainer.train_epoch
    with on_gpu(has_bfloat16=False):
        unbroken = model_bytes(run, tmp_path)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(
                Trainer, "train_epoch", lambda self, epoch, labels: train_epoch(self, 0 // (1 - epoch), labels)
            )
            adapted(run, tmp_path)
        assert model_bytes(run, tmp_path) == unbroken


@pytest.mark.slow
def test_float16_scales_its_loss_and_gives_adam_gradients_of_the_true_size(params, tmp_path, monkeypatch):
    run, scales, moments = params(method="spcl", source="none", spcl={"epochs": 1, "steps": 20, "lr": 1e-6}), [], []
    train_epoch = Trainer.train_epoch

    def watched(self, *arguments):
        row = train_epoch(self, *arguments)
        scales.append(self.scaler.get_scale())
        each = [state["exp_avg_sq"].sum() / state["step"] for state in self.optimizer.state.values()]
        moments.append(float(torch.stack(each).sum()))
        return row

    monkeypatch.setattr(Trainer, "train_epoch", watched)
    with on_gpu(has_bfloat16=False):
        exact, half = (losses(run.overlay({"precision": precision}), tmp_path) for precision in ("float32", "auto"))
    assert half == pytest.approx(exact, rel=0.1)
    assert scales[0] == 1 < 100 < scales[1]
    assert 1 / 3 < moments[1] / moments[0] < 3


@pytest.mark.slow
def test_recomputing_within_a_graph_changes_nothing(params, tmp_path, monkeypatch):
    with on_gpu():
        usual = losses(gentle(params, "spcl", source="none"), tmp_path)
        planned(monkeypatch, recomputes=True)
        assert losses(gentle(params, "spcl", source="none"), tmp_path) == pytest.approx(usual, rel=1e-3)


@real_gpu_only
def test_compiled_steps_equal_eager_ones(params, tmp_path):
    run = gentle(params, "spcl", source="none")
    assert losses(run.overlay({"compile": True}), tmp_path) == pytest.approx(losses(run, tmp_path), rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "stores"), [("spcl", [60, 60, 16]), ("cluster_contrast", [60, 16])])
def test_stores_take_what_is_spare_and_change_nothing(method, stores, params, tmp_path, monkeypatch):
    run, uploaded, upload = params(method=method, deterministic=True), [], Images.upload
    monkeypatch.setattr(Images, "upload", lambda self: uploaded.append(len(self)) or upload(self))
    with on_gpu():
        streamed = model_bytes(run, tmp_path)
        assert not uploaded
        planned(monkeypatch, spare=2**30)
        assert model_bytes(run, tmp_path) == streamed
    assert uploaded == stores  # the target, the source only where it is read, and the test split


def test_labels_on_the_gpu_match_the_authors():
    given = reference("spcl_labels")
    with on_gpu():
        assert dbscan(clepr.jaccard_graph(given["features"].cuda()), 0.6, 4).tolist() == given["dbscan"].tolist()


@real_gpu_only
def test_kmeans_on_the_gpu_finds_what_the_cpus_does():
    features = clumps(0, 2000, 20, 64, spread=0.1)[0]
    assert (kmeans(features.cuda(), 20, 0)[0] == kmeans(features, 20, 0)[0]).mean() > 0.95


@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_embeddings_agree_with_the_cpus(has_bfloat16):
    path, pixels = ROOT / "tests" / "stored" / "model-2.safetensors", synthetic().pixels
    encoder = read_model(path).encoder.eval()
    expected = encoder(torch.from_numpy(pixels)).embedding.detach().numpy()
    with on_gpu(has_bfloat16):
        assert (clepr.load(path).embed(map(Image.fromarray, pixels)) * expected).sum(1).min() >= 0.999
        exact = Embedder(encoder, torch.device("cuda", 0), torch.float32)(torch.from_numpy(pixels).cuda())
        np.testing.assert_allclose(exact.cpu().numpy(), expected, atol=2e-5)  # TF32 would be a hundred times off


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two GPUs")
def test_two_gpus_replay_the_steps_of_one(weights, tmp_path):
    from tests.worker import record

    adapted_on_two = (
        f"torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 -m tests.worker {weights} {tmp_path}"
    )
    shell(f"{adapted_on_two} long", tmp_path, PYTHONPATH=str(ROOT), CUDA_VISIBLE_DEVICES="0,1")
    shared, alone = torch.load(tmp_path / "rank0.pt", "cpu")["long"], record(weights, tmp_path, "long")
    assert [row["loss"] for row in shared["curves"]] == pytest.approx(
        [row["loss"] for row in alone["curves"]], rel=0.01
    )
