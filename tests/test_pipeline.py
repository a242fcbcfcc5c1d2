"""The checkout's pipeline under real DVC, with a tiny network."""

import ast
import dataclasses
import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import yaml
from dvc.repo import Repo

from clepr.settings.schema import Params
from tests.helpers import ROOT, commit, copy_checkout, edit_params, environment, shell, shrunk, stages_run

STAGES = {
    name: stage.get("do", stage) for name, stage in yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"].items()
}
STUDY = {"one": {"method": "p2lr", "source": "day", "target": "dusk"}}
MAIN = {"pretrain", "finetune"}
TRAINING = MAIN | {"study_pretrain@day", "study@one"}
EXTRACTING = {"extract", "extract_before"}
REPORTING = {"tables", "figures", "report"}  # these read all settings
# For each top-level setting, a change and the stages that must notice it themselves.
READERS = {
    "method": ("mmt", {"finetune"}),
    "source": ("none", MAIN | EXTRACTING | {"evaluate"}),
    "target": ("day", {"finetune", "evaluate", "tsne"} | EXTRACTING),
    "p0": (0.5, {"finetune"}),
    "seed": (1, MAIN),
    "sets": ({"day": {"path": "data/demo/day", "kind": "person"}, "dusk": {"path": "data/demo/dusk"}}, {"prepare@day"}),
    "csv_sets": ({"listed": {"path": "a.csv", "images": "a"}}, {"prepare_csv@listed"}),
    "demo": ({"shots": 4}, {"generate"}),
    "size": ({"person": [48, 24]}, {"prepare@day", "prepare@dusk", "prepare_none"}),
    "network": ({"last_stride": 2}, TRAINING | {"extract_before"}),
    "precision": ("auto", TRAINING | EXTRACTING),
    "deterministic": (True, TRAINING | EXTRACTING),
    "compile": (False, TRAINING),
    "curve_images": (5, TRAINING),
    "processes": (2, set()),
    "machines": (2, set()),
    "address": ("localhost:1", set()),
    "pretrain": ({"lr": 0.1}, TRAINING),
    "clepr": ({"lr": 0.1}, {"finetune"}),
    "p2lr": ({"lr": 0.1}, {"study@one"}),
    **{name: ({"lr": 0.1}, set()) for name in ("mmt", "spcl", "cluster_contrast", "camera_contrast")},
    "source_only": ({"target_statistics": True}, set()),
    "study_sources": (["day", "none"], {"study_pretrain@none"}),
    "study": ({"one": STUDY["one"] | {"seed": 3}}, {"study@one", "tsne"}),
}


@pytest.fixture(scope="module")
def built(weights, tmp_path_factory):
    folder = copy_checkout(tmp_path_factory.mktemp("checkout"))
    edit_params(folder, lambda params: shrunk(params, weights).overlay({"study": STUDY}))
    shell("dvc repro", folder)
    commit(folder)
    return folder


@pytest.fixture
def project(built, tmp_path):
    return shutil.copytree(built, tmp_path / "project", symlinks=True)


def change(folder, **values):
    edit_params(folder, lambda params: params.overlay(values))


def stale(folder):
    with Repo(str(folder)) as repo:
        return {name.rpartition(":")[2] for name in repo.status()}


def imported(module, found):
    """The library's files that a module imports, at any depth."""
    path = ROOT / module.replace(".", "/")
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if module.startswith("clepr.") and path.exists() and path not in found:
        found.add(path)
        imported(module.rpartition(".")[0], found)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names)):
                    imported(name, found)
    return found


def code_of(stage):
    return imported(STAGES[stage]["cmd"].split()[2], set()) - {ROOT / "clepr/stages/__init__.py"}


def test_a_second_repro_runs_nothing(built):
    assert not stages_run(shell("dvc repro", built))


def test_an_experiment_reruns_from_finetune_and_shows_in_the_diffs(project):
    ran = stages_run(shell("dvc exp run -S p0=0.6", project))
    assert ran == {"finetune", "extract", "evaluate", "group", "tsne"} | REPORTING
    assert "mAP" in json.loads(shell("dvc metrics diff --json", project))["metrics/scores.json"]
    plots = json.loads(shell("dvc plots diff --json", project))
    assert not plots.get("errors")
    shares = plots["data"]["share kept"][0]["content"]["data"]["values"]
    assert {row["rev"]: float(row["kept_share"]) for row in shares if row["epoch"] == "1"} == {
        "HEAD": 0.1,
        "workspace": 0.6,
    }
    assert not re.search(
        r"^(data|plots)/(?!curves.csv)", shell("git ls-files && git log --all --name-only --format=", project), re.M
    )


def test_each_setting_invalidates_the_stages_that_use_it_and_no_others(project):
    assert list(READERS) == [field.name for field in dataclasses.fields(Params)]
    original = (project / "params.yaml").read_bytes()
    assert not stale(project)
    for name, (value, readers) in READERS.items():
        change(project, **{name: value})
        assert stale(project) == readers | REPORTING, name
        (project / "params.yaml").write_bytes(original)


@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_depends_on_all_the_code_that_it_imports(stage):
    deps = [ROOT / dep for dep in STAGES[stage]["deps"]]
    assert [path for path in code_of(stage) if not any(map(path.is_relative_to, deps))] == []


def test_each_library_folder_invalidates_its_stages_and_figures_retrain_nothing(project):
    for folder in sorted(
        path.parent.name for path in (ROOT / "clepr").glob("*/__init__.py") if path.parent.name != "stages"
    ):
        added = project / "clepr" / folder / "added.py"
        added.write_text("# a change\n")
        invalidated = {name.partition("@")[0] for name in stale(project)}
        added.unlink()
        users = {stage for stage in STAGES if any(path.parent.name == folder for path in code_of(stage))}
        assert invalidated >= users - {"prepare_csv"}, folder
        if folder == "report":
            assert invalidated == REPORTING | {"tsne"}


def test_shuffled_identities_in_the_manifest_leave_the_model_the_same(project):
    path, model = project / "data/prepared/dusk/manifest.csv", project / "data/runs/main/model.safetensors"
    before, manifest = model.read_bytes(), pd.read_csv(path, dtype=str)
    train = manifest.split == "train"
    manifest.loc[train, "identity"] = manifest.identity[train].sample(frac=1, random_state=0).to_numpy()
    manifest.to_csv(path, index=False)
    model.unlink()
    shell("python -m clepr.stages.finetune", project)
    assert model.read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("contrast_weight:", "contrast_wieght:", "Did you mean `contrast_weight`"),
        ("seed: 0", "seed: 1\nsed: 1", "Did you mean `seed`"),
        ("p0: null", "p0: 3", "`p0` must be"),
        ("method: clepr ", "method: clpr ", "clpr"),
        ("target: dusk ", "target: dask ", "Did you mean `dusk`"),
        ("path: data/demo/dusk", "path: nowhere", "No such file or directory"),
        ("clusters: 8", "clusters: 800", "`clepr.clusters` is 800"),
        ("processes: 1", "processes: 3", "`clepr.bn_group`"),
    ],
)
def test_a_mistake_gets_one_message_before_any_training(project, old, new, message):
    path = project / "params.yaml"
    path.write_text(path.read_text("utf-8").replace(old, new, 1).replace("smoothing: 0.1", "smoothing: 0.2"), "utf-8")
    output = shell("dvc repro", project, check=False)
    assert message in output
    assert "Traceback" not in output
    assert "loss" not in output


def test_images_stay_out_of_dvc_push(project, tmp_path):
    shell(f"dvc remote add -d store {tmp_path / 'store'} && dvc push", project)
    pushed = {path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file()}
    assert (project / "data/runs/main/model.safetensors").read_bytes() in pushed
    for name in (
        "data/prepared/dusk/images.npy",
        "plots/report.html",
        "plots/private/matches.png",
        "data/runs/main/groups.csv",
    ):
        assert (project / name).read_bytes() not in pushed


def test_the_report_holds_every_figure_and_asks_for_nothing(built):
    page = (built / "plots/report.html").read_text("utf-8")
    figures = list((built / "plots").glob("*/*.png"))
    assert page.count("<img") == len(figures) >= 8
    assert all(figure.with_suffix(".pdf").exists() for figure in figures)
    assert {link[:1] if link[0] == "#" else link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {
        "#",
        "data:",
    }
    assert f"{json.loads((built / 'metrics/scores.json').read_text())['mAP']:.1f}" in page


def test_a_study_run_stopped_after_its_training_trains_nothing_again(project):
    change(project, study={"one": STUDY["one"] | {"pretrain": {"lr": 0.001}}})
    shutil.rmtree(project / "metrics/study")
    (project / "metrics/study").touch()  # so that the scores cannot be written
    assert "Cannot write" in shell("python -m clepr.stages.study one", project, check=False)
    (project / "metrics/study").unlink()
    output = shell("dvc repro study", project)
    assert output.count("resuming after epoch 2 of 2") == 3
    assert not list((project / "data/resume").glob("*/*"))


def test_two_experiments_at_once_keep_apart(project):
    commands = [["dvc", "exp", "run", "--temp", "-n", f"p{p0}", "-S", f"p0=0.{p0}", "finetune"] for p0 in (4, 8)]
    running = [subprocess.Popen(command, cwd=project, env=environment()) for command in commands]
    assert [process.wait(300) for process in running] == [0, 0]
    for p0 in (4, 8):
        shell(f"dvc exp apply p{p0}", project)
        assert pd.read_csv(project / "data/runs/main/training/curves.csv").kept_share[0] == p0 / 10


@pytest.mark.parametrize(("processes", "machines"), [(2, 1), (1, 2)])
def test_repro_trains_on_several_processes_and_launchers(project, processes, machines):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    alone = pd.read_csv(project / "data/runs/main/training/curves.csv")
    change(project, processes=processes, machines=machines, address=f"127.0.0.1:{port}")
    (line,) = re.findall(r"^torchrun .*", (ROOT / "docs/long-runs.md").read_text("utf-8"), re.M)
    line = line.replace("first-machine", "127.0.0.1").replace("29500", str(port)).replace("per-node 2", "per-node 1")
    second = subprocess.Popen(line.split(), cwd=project, env=environment()) if machines > 1 else None
    try:
        shell("dvc repro --force --single-item finetune", project)
        assert second is None or second.wait(60) == 0
    finally:
        if second:
            second.kill()
    shared = pd.read_csv(project / "data/runs/main/training/curves.csv")
    assert shared.loss[0] == pytest.approx(alone.loss[0], rel=1e-2)
    assert len(shared) == len(alone)
    assert Path(project, "data/runs/main/model.safetensors").exists()
