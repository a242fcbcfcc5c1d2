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
from clepr.methods.registry import check_methods
from clepr.models.model_file import read_model
from clepr.project.params_text import params_text
from clepr.settings.params import read_params
from clepr.settings.schema import Demo, Params
from tests.helpers import ROOT, SHORT, commit, copy_checkout, edit_params, shell, shrunk, stages_run, stale, write_image

pytestmark = pytest.mark.slow
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    checkout, packages = copy_checkout(tmp_path_factory.mktemp("checkout")), tmp_path_factory.mktemp("packages")
    shell("git rm -q clepr/stages && git commit -qm 'As on a system without links'", checkout)
    shell(f"{sys.executable} -m pip install -q --no-deps --target {packages} git+file://{checkout}", packages)
    shutil.rmtree(checkout)
    assert len(list(packages.glob("clepr/**/*.py"))) == len([*ROOT.glob("clepr/**/*.py"), *ROOT.glob("stages/*.py")])
    # On macOS, a process with both torch and faiss crashes. Nothing on this path may need it.
    (packages / "faiss.py").write_text("raise SystemExit('faiss was loaded')")

    def run(command, folder, **options):
        return shell(f"set -e\n{command}", folder, PYTHONPATH=str(packages), **options)

    assert str(packages) in run("python -c 'import clepr.stages; print(clepr.stages.__file__)'", packages.parent)
    run.packages = packages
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
    output = installed(after, home / "site")
    assert path.name[6] + ".jpg" in output
    assert not re.search("warn", output, re.IGNORECASE), output
    commit(home / "site")
    return home / "site"


def test_a_folder_without_labels_ends_well(site):
    scores = json.loads((site / "metrics/scores.json").read_text())
    assert "mAP" not in scores
    assert scores["clusters"] >= 2
    page = (site / "plots/report.html").read_text("utf-8")
    assert "No mAP" in page
    assert "CLEPR, Table" not in page
    assert all(path.name in page for path in (site.parent / "crops").iterdir())
    assert (site / "plots/private/largest_groups.png").exists()
    paths = pd.read_csv(site / "data/runs/main/groups.csv").path
    assert sorted(map(Path, paths)) == sorted((site.parent / "crops").iterdir())
    assert len(paths) == 60
    assert re.search(r"^clepr @ git\+file://.*@[0-9a-f]{40}$", (site / "requirements.txt").read_text(), re.M)


def test_the_examples_of_use_run(site, installed):
    installed("\n".join(blocks("docs/use.md", "sh")), site)
    (site / "example.py").write_text("\n".join(blocks("docs/use.md", "python")), "utf-8")
    installed("python example.py", site)
    assert all(
        (site / name).exists() for name in ("gallery.npz", "matches.png", "groups.csv", "visits.csv", "names.csv")
    )
    assert installed("git status --porcelain", site) == "?? example.py\n"


def test_the_docs_own_method_gets_settings_experiments_curves_and_a_row(site, installed, tmp_path):
    project = shutil.copytree(site, tmp_path / "site")
    (source,) = blocks("docs/new-methods.md", "python")
    (project / "methods").mkdir()
    (project / "methods" / "prototypes.py").write_text(source, "utf-8")
    params = project / "params.yaml"
    params.write_text(params.read_text("utf-8").replace("method: camera_contrast", "method: prototypes"), "utf-8")
    assert "Added the settings of prototypes" in installed("dvc repro check", project)
    assert "  temperature: 0.05 " in params.read_text("utf-8").partition("\nprototypes:")[2]
    values = yaml.safe_load(params.read_bytes())
    params.write_text(yaml.safe_dump(values | {"prototypes": values["prototypes"] | SHORT | {"neighbours": 6}}))
    (example,) = blocks("docs/new-methods.md", "sh")
    installed(example.replace("dvc repro\n", ""), project)
    assert "Prototypes" in (project / "metrics/tables/runs.md").read_text("utf-8")
    assert "<h1>Prototypes: " in (project / "plots/report.html").read_text("utf-8")
    assert pd.read_csv(project / "plots/curves.csv").loss.notna().tolist() == [True, True]
    assert read_model(project / "data/runs/main/model.safetensors").settings["prototypes"]["temperature"] == 0.1
    (project / "methods" / "prototypes.py").write_text(source.replace("0.2", "0.3"), "utf-8")
    assert "finetune" in stale(project, PYTHONPATH=str(installed.packages))


def test_an_upgrade_of_the_library_reruns_what_it_changes_even_at_the_same_version(site, installed, tmp_path):
    packages = shutil.copytree(installed.packages, tmp_path / "packages")
    assert stale(site, PYTHONPATH=str(packages)) == set()
    with (packages / "clepr/labels/linking.py").open("a") as file:
        file.write("CANDIDATES = 11\n")
    assert stale(site, PYTHONPATH=str(packages)) == {"finetune", "group", "check", "tables", "figures", "report"}
    (packages / "timm-99.dist-info").mkdir()
    (packages / "timm-99.dist-info" / "METADATA").write_text("Name: timm\nVersion: 99\n")
    assert stale(site, PYTHONPATH=str(packages)) > {"pretrain", "extract"}
    assert stale(site, PYTHONPATH=str(installed.packages)) == set()


def test_a_project_of_0_2_0_is_told_to_upgrade_and_then_runs(site, installed, weights, tmp_path):
    project = shutil.copytree(ROOT / "tests/stored/project-0.2.0", tmp_path / "old")
    (project / "gitignore").rename(project / ".gitignore")
    crops = shutil.copytree(site.parent / "crops", tmp_path / "crops")
    (tmp_path / "crops.csv").write_text("path\n" + "".join(f"crops/{path.name}\n" for path in crops.iterdir()))
    installed("git init -q && dvc init -q", project)
    assert "Run `clepr upgrade`" in installed("dvc repro prepare_csv", project)
    before = read_params(project / "params.yaml")
    assert "dvc.yaml.old" in installed("clepr upgrade", project)
    assert params_text(read_params(project / "params.yaml")) == params_text(before)
    assert "up to date" in installed("clepr upgrade", project)
    edit_params(project, lambda params: shrunk(params, weights))
    assert "clepr upgrade" not in installed("dvc repro finetune", project)
    assert read_model(project / "data/runs/main/model.safetensors").settings["method"] == "camera_contrast"


def test_the_examples_of_runtimes_run(site, installed, tmp_path):
    installed("\n".join(blocks("docs/runtimes.md", "sh")), site)
    (tmp_path / "example.py").write_text("\n".join(blocks("docs/runtimes.md", "python")), "utf-8")
    installed(f"python {tmp_path}/example.py", site)
    assert "onnx" not in installed("git status --porcelain", site)


def test_a_moved_folder_retrains_nothing(site, installed, tmp_path):
    project, crops = (
        shutil.copytree(site, tmp_path / "site"),
        shutil.copytree(site.parent / "crops", tmp_path / "moved"),
    )
    edit_params(project, lambda params: params.overlay({"sets": {"crops": {"path": str(crops)}}}))
    assert stages_run(installed("dvc repro finetune", project)) == {"check", "prepare@crops"}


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
        if "prototypes" not in (key.partition(".")[0], value):
            check_methods(Params().overlay(values))
    assert [link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text) if not Path(page.parent, link).exists()] == []
