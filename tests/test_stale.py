"""Up to date means that a fresh run would give the same, and a setting that cannot matter is refused."""

import os
import shutil
from pathlib import Path

import pytest

from clepr.common import code
from clepr.common.errors import InputError
from clepr.common.files import read_json
from clepr.project.idle_settings import check_changes
from clepr.settings.presets import preset_params
from tests.helpers import clepr, commit, edit_params, shell, shrunk, stages_run, stale, write_image, write_weights

# Python loads this at its start. It makes one change just after a stage has read its inputs, as a user might.
MEDDLER = """
import atexit, os, pathlib
if os.environ.get("DVC_STAGE") == "prepare@crops":
    atexit.register(pathlib.Path("../crops/0.png").write_bytes, pathlib.Path("../other.png").read_bytes())
if os.environ.get("DVC_STAGE") == "prepare_none":
    file = pathlib.Path("params.yaml")
    atexit.register(lambda: file.write_text(file.read_text().replace("vehicle: [24, 24]", "vehicle: [32, 32]")))
"""


@pytest.fixture(scope="module")
def built(weights, tmp_path_factory):
    home = tmp_path_factory.mktemp("stale")
    for number in range(6):
        write_image(home / ("crops" if number < 4 else "elsewhere/deep") / f"{number}.png", number)
    (home / "crops" / "link").symlink_to(home / "elsewhere")
    clepr("init", home / "site", "--target", home / "crops", "--method", "source_only")
    edit_params(home / "site", lambda params: shrunk(params, shutil.copy(weights, home / "named-by-hand.safetensors")))
    shell("dvc repro finetune", home / "site")
    commit(home / "site")
    return home


def rerun(home):
    return stages_run(shell("dvc repro prepare prepare_none", home / "site"))


def prepared_images(home):
    return read_json(home / "site/data/prepared/crops/summary.json")["splits"]["train"]["images"]


@pytest.mark.slow
def test_new_bytes_in_a_weights_file_are_noticed(built):
    path = built / "named-by-hand.safetensors"
    assert not stale(built / "site") & {"pretrain", "finetune"}
    write_weights(path, "resnet10t")
    assert stale(built / "site") >= {"pretrain", "finetune"}
    write_weights(path)


@pytest.mark.slow
def test_every_change_to_the_images_is_noticed_behind_links_too(built):
    def swap_keeping_size_and_time(path=built / "crops" / "1.png"):
        status, content = path.stat(), path.read_bytes()
        path.write_bytes(content[:-1] + b"x")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    write_image(built / "later" / "8.png", 8)
    for change, images in (
        (lambda: write_image(built / "elsewhere/deep/7.png", 7), 7),
        (lambda: (built / "crops" / "new link").symlink_to(built / "later"), 8),
        (swap_keeping_size_and_time, 8),
        ((built / "elsewhere/deep/7.png").unlink, 7),
    ):
        change()
        assert (rerun(built), prepared_images(built)) == ({"prepare@crops"}, images)
    assert rerun(built) == set()


@pytest.mark.slow
def test_an_image_or_a_setting_that_is_edited_while_its_stage_runs_is_noticed(built):
    write_image(built / "other.png", 99)
    write_image(built / "crops" / "0.png", 98)
    edit_params(built / "site", lambda params: params.overlay({"size": {"person": [48, 24]}}))
    (built / "meddler").mkdir()
    (built / "meddler" / "sitecustomize.py").write_text(MEDDLER)
    for stage in ("prepare@crops", "prepare_none"):
        shell(f"dvc repro {stage}", built / "site", PYTHONPATH=str(built / "meddler"))
        assert stage in stale(built / "site")


@pytest.mark.slow
def test_an_experiment_that_cannot_matter_is_refused_and_not_recorded(built):
    shell("git checkout -q .", built / "site")
    output = shell("dvc exp run finetune -S spcl.lr=0.01", built / "site", check=False)
    assert "`spcl.lr` cannot change any result: the method is source_only" in output
    assert shell("dvc exp list --name-only", built / "site") == ""


@pytest.mark.parametrize("edited", ["methods/_lib/b.py", "methods/prior.txt", "tools.py"])
def test_a_methods_digest_covers_what_it_imports_and_names(edited):
    files = {
        "methods/m.py": "import tools\nfrom ._lib import a\nopen('methods/prior.txt')",
        "methods/_lib/a.py": "from .b import X",
    }
    Path("methods/_lib").mkdir(parents=True)
    digests = set()
    for content in ("X = 1", "X = 2"):
        for name, text in (files | {edited: content}).items():
            Path(name).write_text(text)
        for remembered in (code._imports, code._file_of, code._file_digest):
            remembered.cache_clear()
        digests.add(code.code_digest(Path("methods/m.py")))
    assert len(digests) == 2


BASE = preset_params("cpu").overlay({"sets": {"a": {"path": "a", "kind": "person"}}, "target": "a"})
RUN = {"method": "mmt", "source": "none", "target": "a"}


@pytest.mark.parametrize(
    ("project", "change", "advice"),
    [
        ({}, {"clepr": {"lr": 0.1}}, None),
        ({}, {"camera_contrast": {"lr": 0.1}}, "Set `clepr.lr`, or `method=camera_contrast`"),
        ({}, {"method": "spcl", "spcl": {"k1": 9}}, None),
        ({"p0": 0.3}, {"clepr": {"p0": 0.9}}, "the top-level `p0`"),
        ({}, {"pretrain": {"lr": 0.1}}, "Set `source`, or `clepr.lr`"),
        ({"source": "a"}, {"pretrain": {"lr": 0.1}}, None),
        ({"method": "spcl"}, {"spcl": {"source_momentum": 0.5}}, "`source` turns it off"),
        ({"method": "spcl"}, {"spcl": {"target_clusters": False, "k1": 9}}, "`spcl.target_clusters` turns it off"),
        ({"study": {"x": RUN}, "study_sources": ["none"]}, {"mmt": {"lr": 0.1}}, None),
        ({"study": {"x": RUN | {"mmt": {"lr": 1}}}, "study_sources": ["none"]}, {"mmt": {"lr": 0.1}}, "set their own"),
        ({}, {"size": {"vehicle": [64, 64]}}, "Set `size.person`"),
        ({}, {"size": {"person": [64, 64]}}, None),
        ({}, {"demo": {"shots": 9}}, "no run uses the generated sets"),
        ({}, {"network": {"last_stride": 2}}, None),
        ({}, {"network": {"backbone": "test_vit", "last_stride": 2}}, "for ResNets alone"),
        ({}, {"preset": "paper"}, "`preset` cannot change"),
    ],
)
def test_a_setting_that_cannot_matter_is_refused_with_the_one_that_would(project, change, advice):
    before = BASE.overlay(project)
    after = before.overlay(change)
    check_changes(after, [before, after], Path())  # what an earlier run let through is no change
    if advice:
        with pytest.raises(InputError, match=advice):
            check_changes(after, [before], Path())
    else:
        check_changes(after, [before], Path())
