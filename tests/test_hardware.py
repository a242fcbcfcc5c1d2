import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from clepr.common import hardware
from clepr.labels import faiss_work
from clepr.labels.kmeans import kmeans
from clepr.models.encoder import Architecture, Encoder, imagenet_encoder
from clepr.models.inference import Embedder
from clepr.training import processes
from clepr.training.engine import Engine
from tests.helpers import ROOT, clumps, environment, shell, synthetic

BUILDS = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_120"]


def with_card(monkeypatch, capability, builds=BUILDS):
    answers = {"is_available": True, "get_device_capability": capability, "get_arch_list": builds}
    for name, answer in (answers | {"get_device_name": "Card", "is_bf16_supported": capability >= (8, 0)}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)


@pytest.mark.parametrize(("capability", "dtype"), [((7, 5), torch.float16), ((8, 9), torch.bfloat16)])
def test_a_card_trains_in_the_16_bits_that_it_has(capability, dtype, monkeypatch):
    with_card(monkeypatch, capability)
    assert hardware.training_dtype(hardware.best_device()) == dtype


@pytest.mark.parametrize(("capability", "advice"), [((7, 0), "CUDA 12.6"), ((13, 0), "a newer CUDA")])
def test_a_card_that_torch_has_no_code_for_is_named_with_what_to_install(capability, advice, monkeypatch, logged):
    with_card(monkeypatch, capability)
    assert hardware.best_device().type == "cpu"
    assert f"Card (compute capability {capability[0]}.0)" in logged.text
    assert advice in logged.text
    with_card(monkeypatch, capability, [*BUILDS, "compute_70"])
    assert hardware.best_device().type == "cuda"


def test_a_card_with_no_usable_driver_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(hardware, "PCI_DEVICES", tmp_path)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert hardware.gpu_problem() is None
    Path("card").mkdir()
    Path("card/vendor").write_text("0x10de\n")
    Path("card/class").write_text("0x030200\n")
    for build, words in (("13.0", "too old for this torch's CUDA 13.0"), (None, "has no CUDA")):
        monkeypatch.setattr(torch.version, "cuda", build)
        assert words in hardware.gpu_problem()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert hardware.gpu_problem() is None


def test_float32_embeddings_are_made_without_tf32():
    convolutions, seen = torch.backends.cudnn.conv, []
    torch.backends.cudnn.allow_tf32 = True  # as it is by default
    embedder = Embedder(Encoder(Architecture("test_resnet", (32, 16))), torch.device("cpu"), torch.float32)
    embedder.encoder.backbone.layer1.register_forward_pre_hook(lambda *_: seen.append(convolutions.fp32_precision))
    embedder(torch.zeros(1, 32, 16, 3))
    assert (seen, convolutions.fp32_precision) == (["ieee"], "tf32")


def test_a_model_that_bfloat16_would_change_is_marked_for_float32(params):
    engine, encoder = Engine(params()), imagenet_encoder(params().network, (32, 16))
    images, engine.dtype = engine.images(synthetic()), torch.bfloat16
    assert not engine.needs_float32(encoder, images)
    embeddings = engine.embed(encoder, images, exact=True)
    variances, directions = torch.linalg.eigh(embeddings.T.cov())
    encoder.whiten(embeddings.mean(0), directions / (variances.abs() + 1e-10).sqrt())  # this magnifies rounding
    assert engine.needs_float32(encoder, images)


def test_faiss_gets_one_named_gpu_and_bounded_scratch(monkeypatch):
    import faiss

    asked = {}
    resources = type("Resources", (), {"setTempMemory": lambda _, size: asked.update(scratch=size)})
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 4)
    monkeypatch.setattr(faiss, "StandardGpuResources", resources, raising=False)
    monkeypatch.setattr(faiss, "index_cpu_to_gpu", lambda _, gpu, index: asked.update(gpu=gpu) or index, raising=False)
    faiss_work.lloyd(clumps(0, 40, 4)[0].numpy(), 4, 0, 2)
    assert asked == {"gpu": 2, "scratch": 256 * 2**20}


def test_only_the_first_process_does_what_is_done_once(params, monkeypatch):
    monkeypatch.setattr(processes, "from_first", lambda value: ("shared", value))
    for rank, done in (("0", 1), ("1", None)):
        monkeypatch.setenv("RANK", rank)
        monkeypatch.setenv("LOCAL_RANK", "0")
        assert Engine(params()).once(lambda: 1) == ("shared", done)


def test_on_macos_faiss_works_in_a_process_without_torch(monkeypatch):
    features = clumps(0, 200, 10)[0]
    expected = kmeans(features, 10, 3)
    monkeypatch.setattr(faiss_work, "NEEDS_OWN_PROCESS", True)
    monkeypatch.setitem(sys.modules, "faiss", None)  # importing it here would fail
    Path("torch.py").write_text("raise ImportError")  # and so would importing torch there
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    labels, centres = kmeans(features, 10, 3)
    assert np.array_equal(labels, expected[0])
    assert torch.equal(centres, expected[1])


def test_help_and_the_survey_import_nothing_heavy():
    for module, heavy in (("clepr.cli", {"torch", "numpy", "pandas"}), ("clepr.stages.survey", {"torch", "scipy"})):
        code = f"import sys, {module}; print({heavy} & sys.modules.keys())"
        assert (
            subprocess.check_output([sys.executable, "-c", code], env=environment(PYTHONPATH=str(ROOT))) == b"set()\n"
        )


@pytest.mark.slow
def test_stopping_quickly_keeps_what_was_said_and_adds_nothing(tmp_path):
    code = "import sys, clepr.stages, timm; sys.exit('last words')"
    assert shell(f'python -c "{code}"', tmp_path, check=False, PYTHONPATH=str(ROOT)) == "last words\n"


@pytest.mark.slow
def test_the_gpu_benchmark_can_be_rehearsed(tmp_path):
    output = shell("python -m benchmarks.gpu --rehearse", tmp_path, PYTHONPATH=str(ROOT))
    assert "1 passed" in output
    assert output.count(" | on | ") == output.count(" | off | ") == 7
    assert "| Camera Contrast | " in output
    assert " | 73.1 | " in output
    assert "camera_contrast on CPU, 1 thread, in " in output
    assert not list(tmp_path.iterdir())


def test_the_gpu_benchmark_goes_on_where_it_was(params, monkeypatch, capsys):
    from benchmarks import gpu

    calls = []

    def measured(name, _):
        calls.append(name)
        if len(calls) == 3:
            raise KeyboardInterrupt
        yield [name, "on", str(1 // (len(calls) - 2))]

    monkeypatch.setattr(gpu, "_tests", lambda _: iter([["tests", "passed"]]))
    monkeypatch.setattr(gpu.networks, "on_and_off", measured)
    with pytest.raises(KeyboardInterrupt):
        gpu._run_all(params(), None, Path("out"), [])
    (page,) = Path("out").glob("*/results.md")
    assert "FAILED: ZeroDivisionError" in page.read_text()
    gpu._run_all(params(), None, Path("out"), [])
    assert calls == [*gpu.networks.TRAINED[:3], *gpu.networks.TRAINED[2:], calls[1]]
    assert page.read_text().count(" | on | ") == 7
    assert capsys.readouterr().out.count("| pretrain | on |") == 2
