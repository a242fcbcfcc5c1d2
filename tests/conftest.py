import logging
import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, and some fork

import pytest

from clepr.common.progress import log
from clepr.training import resume
from clepr.training.timing import Rates
from tests.helpers import adapted, tiny_params, write_weights

LONGEST_FILES = ("test_pipeline", "test_examples", "test_stale", "test_demo", "test_resume", "test_guide")


def pytest_collection_modifyitems(items):
    """A long file that started last would leave the other workers idle."""
    places = {name: place for place, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    return write_weights(tmp_path_factory.mktemp("weights") / "tiny.safetensors")


@pytest.fixture
def params(weights):
    return lambda **overrides: tiny_params(weights, **overrides)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DVC_ROOT", raising=False)
    monkeypatch.setattr("clepr.project.estimate.measure_rates", lambda *_: Rates(100, 300))  # it takes seconds
    monkeypatch.setattr(resume, "SAVING_SHARE", 1e9)  # these epochs are over sooner than a save
    monkeypatch.setattr(log, "handlers", [])  # a command's handler would outlive the stream that it captured


@pytest.fixture
def logged(caplog, monkeypatch):
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr(log, "propagate", False)
    caplog.set_level(logging.INFO, "clepr")
    return caplog


@pytest.fixture
def tiny_benchmarks(monkeypatch):
    """The generated copies of tests/layouts.py count as the benchmarks, whatever their size."""
    monkeypatch.setattr("clepr.data.benchmarks.TOLERANCE", 1)


@pytest.fixture(scope="session")
def model_path(weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return adapted(tiny_params(weights, method="camera_contrast", source="none"), folder) / "model.safetensors"
