"""The docs' examples, from a package installed out of git, in a project outside the checkout."""

import json
import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from clepr.demo.domains import write_domain
from clepr.settings.schema import Demo, Params
from tests.helpers import ROOT, commit, copy_checkout, edit_params, shell, shrunk, stages_run, write_image

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    checkout, packages = copy_checkout(tmp_path_factory.mktemp("checkout")), tmp_path_factory.mktemp("packages")
    shell(f"{sys.executable} -m pip install -q --no-deps --target {packages} git+file://{checkout}", packages)
    shutil.rmtree(checkout)

    def run(command, folder, **options):
        return shell(f"set -e\n{command}", folder, PYTHONPATH=str(packages), **options)

    assert str(packages) in run("python -c 'import clepr; print(clepr.__file__)'", packages.parent)
    return run


@pytest.fixture(scope="module")
def site(installed, weights, tmp_path_factory):
    """The README's example. Only the network and the schedule are made smaller."""
    home = tmp_path_factory.mktemp("home")
    write_domain(home / "drawn", "day", Demo(identities=10, test_identities=2, cameras=2))
    (home / "crops").mkdir()
    for number, path in enumerate(sorted((home / "drawn" / "bounding_box_train").iterdir())):
        shutil.copy(path, home / "crops" / f"={number}_cam{path.name[6]}.jpg")
    shutil.copy(path, home / "someone.jpg")
    (example,) = [block for block in blocks("README.md", "sh") if "clepr search" in block]
    before, after = example.split(" && cd site && ")
    assert "camera_contrast" in installed(before, home)
    edit_params(home / "site", lambda params: shrunk(params, weights))
    assert path.name[6] + ".jpg" in installed(after, home / "site")
    commit(home / "site")
    return home / "site"


def test_a_folder_without_labels_ends_well(site):
    scores = json.loads((site / "metrics/scores.json").read_text())
    assert "mAP" not in scores
    assert scores["clusters"] >= 2
    assert "No mAP" in (site / "plots/report.html").read_text("utf-8")
    assert (site / "plots/private/largest_groups.png").exists()
    paths = pd.read_csv(site / "data/runs/main/groups.csv").path
    assert all(path.startswith("./=") and (site.parent / "crops" / path).exists() for path in paths)
    assert len(paths) == len(list((site.parent / "crops").iterdir())) == 60
    assert re.search(r"^clepr @ git\+file://.*@[0-9a-f]{40}$", (site / "requirements.txt").read_text(), re.M)


def test_the_examples_of_use_run(site, installed):
    installed("\n".join(blocks("docs/use.md", "sh")), site)
    (site / "example.py").write_text("\n".join(blocks("docs/use.md", "python")), "utf-8")
    installed("python example.py", site)
    assert all((site / name).exists() for name in ("gallery.npz", "matches.png", "groups.csv", "model.onnx"))


def test_a_moved_folder_retrains_nothing_and_a_changed_one_is_prepared_again(site, installed, tmp_path):
    project, crops = (
        shutil.copytree(site, tmp_path / "site"),
        shutil.copytree(site.parent / "crops", tmp_path / "moved"),
    )
    edit_params(project, lambda params: params.overlay({"sets": {"crops": {"path": str(crops)}}}))
    assert stages_run(installed("dvc repro finetune", project)) == {"prepare@crops"}
    for change in (
        lambda: write_image(crops / "new.png"),
        lambda: write_image(crops / "new.png", 1),
        next(crops.iterdir()).unlink,
    ):
        change()
        assert stages_run(installed("dvc repro prepare", project)) == {"prepare@crops"}


def test_the_examples_of_data_run_and_a_csv_depends_on_its_images(site, installed, tmp_path):
    shutil.copytree(site.parent / "crops", tmp_path / "crops")
    (table,) = blocks("docs/data.md", "csv")
    (tmp_path / "crops.csv").write_text(table)
    for seed, path in enumerate(pd.read_csv(tmp_path / "crops.csv").path):
        write_image(tmp_path / path, seed)
    shutil.copytree(tmp_path / "photos", tmp_path / "by-camera")
    installed("\n".join(blocks("docs/data.md", "sh")), tmp_path)
    installed("dvc repro prepare_csv", tmp_path / "listed")
    write_image(tmp_path / path, 99)
    assert stages_run(installed("dvc repro prepare_csv", tmp_path / "listed")) == {"prepare_csv@crops"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_name_only_settings_and_files_that_exist(page):
    text = page.read_text("utf-8")
    for key, value in re.findall(r"-S ([\w.]+)=([^\s`]+)", text):
        values = yaml.safe_load(value)
        for part in reversed(key.split(".")):
            values = {part: values}
        assert isinstance(Params().overlay(values), Params)
    assert [link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text) if not Path(page.parent, link).exists()] == []
