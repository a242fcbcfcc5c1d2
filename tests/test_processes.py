import numpy as np
import pytest
import torch
from PIL import Image

import clepr
from clepr.common.errors import InputError
from clepr.methods.registry import settings_of
from clepr.settings.schema import Params
from clepr.training.processes import check_groups, launch
from tests.helpers import ROOT, adapted, shell, tiny_params
from tests.worker import CASES, record

pytestmark = [pytest.mark.slow, pytest.mark.skipif(torch.cuda.is_available(), reason="these use gloo, on CPUs")]
TWO_PROCESSES = "torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
CLEPR, SPCL = (settings_of(Params(), name) for name in ("clepr", "spcl"))


@pytest.fixture(scope="module")
def start(weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        adapted(tiny_params(weights, method="source_only"), folder)
    return folder


@pytest.fixture(scope="module")
def ranks(weights, start):
    command = f"{TWO_PROCESSES} -m tests.worker {weights} {start}"
    shell(command, start, PYTHONPATH=str(ROOT))
    return [torch.load(start / f"rank{rank}.pt") for rank in (0, 1)]


@pytest.mark.parametrize("case", CASES)
def test_two_processes_take_the_steps_of_one(case, ranks, weights, start):
    alone, first, second = record(weights, start, case), ranks[0][case], ranks[1][case]
    assert (first["gradients"] - alone["gradients"]).norm() < 1e-4 * alone["gradients"].norm()
    assert first["curves"] == [pytest.approx(row, rel=1e-3) for row in alone["curves"]]
    torch.testing.assert_close(first["state"], alone["state"], atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(first["state"], second["state"], atol=0, rtol=0)


def test_a_count_that_would_split_a_group_is_refused():
    check_groups(SPCL, "spcl", 4)
    for settings, section, count in ((SPCL, "spcl", 3), (SPCL, "spcl", 8), (CLEPR, "clepr", 2)):
        with pytest.raises(InputError, match=rf"`{section}\.bn_group`"):
            check_groups(settings, section, count)


def test_a_dead_rank_stops_the_job(params, weights, start, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with pytest.raises(InputError, match=r"Process \d stopped"):
        launch(params(processes=2), "tests.worker", [str(weights), str(start), "die"])


def test_two_processes_share_a_folder_and_write_the_file_of_one(model_path, tmp_path):
    folder, rng = tmp_path / "crops", np.random.default_rng(0)
    folder.mkdir()
    readable = [folder / f"{number}.png" for number in (0, 1, 2, 5, 6)]
    for path in readable:
        Image.fromarray(rng.integers(0, 256, (4, 2, 3), np.uint8)).save(path)
    for number in (3, 4):  # one in each process's share
        (folder / f"{number}.png").write_text("no image")
    shell(f"{TWO_PROCESSES} -m clepr embed {model_path} crops --out gallery.npz", tmp_path)
    with np.load(tmp_path / "gallery.npz") as saved:
        assert list(saved["paths"]) == list(map(str, readable))
        assert np.allclose(saved["embeddings"], clepr.load(model_path).embed(readable), atol=0.01)
        assert [("3.png" in line, "4.png" in line) for line in saved["left_out"]] == [(True, False), (False, True)]
