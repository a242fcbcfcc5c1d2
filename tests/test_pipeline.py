"""The checkout's pipeline under real DVC, with a tiny network."""

import json
import multiprocessing
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from clepr.common import code
from clepr.methods import files
from clepr.methods.files import built_in_names
from clepr.models.model_file import read_model
from clepr.project import stamps as stamping
from clepr.settings.params import read_params
from clepr.settings.schema import Params
from tests.helpers import ROOT, clepr, commit, copy_checkout, edit_params, environment, shell, shrunk, stages_run, stale

pytestmark = pytest.mark.slow
STUDY = {"one": {"method": "p2lr", "source": "day", "target": "dusk"}}
MAIN = {"pretrain", "finetune"}
TRAINING = MAIN | {"study_pretrain@day", "study_train@one"}
EXTRACTING = {"extract", "extract_before"}
READING_ALL = {"check", "tables", "figures", "report"}
# For each top-level setting, a change and the stages that must notice it themselves.
READERS = {
    "method": ("mmt", {"finetune"}),
    "source": ("none", MAIN | EXTRACTING | {"evaluate"}),
    "target": ("day", {"finetune", "evaluate", "tsne"} | EXTRACTING),
    "p0": (0.5, {"finetune"}),
    "seed": (1, MAIN),
    "sets": ({"day": {"path": "data/demo/day", "kind": "person"}, "dusk": {"path": "data/demo/dusk"}}, {"prepare@day"}),
    "csv_sets": ({"listed": {"path": "data/demo/a.csv"}}, {"prepare_csv@listed"}),
    "demo": ({"shots": 4}, {"generate"}),
    "size": ({"person": [48, 24]}, {"prepare@day", "prepare@dusk", "prepare_none"}),
    "network": ({"last_stride": 2}, TRAINING | {"extract_before"}),
    "precision": ("auto", TRAINING | EXTRACTING | {"study@one"}),
    "deterministic": (True, TRAINING | EXTRACTING | {"study@one"}),
    "compile": (False, TRAINING),
    "curve_images": (5, TRAINING),
    "processes": (2, set()),
    "machines": (2, set()),
    "address": ("localhost:1", set()),
    "pretrain": ({"lr": 0.1}, TRAINING),
    "clepr": ({"lr": 0.1}, {"finetune"}),
    "p2lr": ({"lr": 0.1}, {"study_train@one"}),
    **{name: ({"lr": 0.1}, set()) for name in ("mmt", "spcl", "cluster_contrast", "camera_contrast")},
    "source_only": ({"target_statistics": True}, set()),
    "study_sources": (["day", "none"], {"study_pretrain@none"}),
    "study": ({"one": STUDY["one"] | {"seed": 3}}, {"study_train@one", "study@one", "tsne"}),
}
WITNESS = """
import pathlib, torch.distributed as group
Clepr.finish = lambda self: (
    pathlib.Path(f"trained-{group.get_rank()}-of-{group.get_world_size()}").touch() or {"target": self.current()}
)
"""


@pytest.fixture(scope="module")
def built(weights, tmp_path_factory):
    folder = copy_checkout(tmp_path_factory.mktemp("checkout"))
    edit_params(folder, lambda params: shrunk(params, weights).overlay({"study": STUDY}))
    output = shell("dvc repro", folder)
    assert not re.search("warn", output, re.IGNORECASE), output
    assert len(re.findall(r"on CPU, 1 thread, in float32: an estimated time", output)) == 4
    commit(folder)
    return folder


@pytest.fixture
def project(built, tmp_path):
    """A copy of it in the same place, because feature files and their stamps say where the images are."""
    shutil.copytree(built, tmp_path / "kept", symlinks=True)
    yield built
    shutil.rmtree(built)
    shutil.move(tmp_path / "kept", built)


def change(folder, **values):
    edit_params(folder, lambda params: params.overlay(values))


def restamped(folder):
    """The stages whose stamps change. Each call forks, so that nothing is remembered of the files."""

    def stamps():
        return {
            (path.name, path.read_bytes()) for path in (folder / "data/inputs").glob("*") if "images@" not in path.name
        }

    def survey():
        os.chdir(folder)
        code.PACKAGE = stamping.PACKAGE = folder / "clepr"
        files.BUILT_IN = folder / "clepr/methods/builtin"
        for remembered in (code._imports, code._file_of, code._file_digest):
            remembered.cache_clear()
        params = read_params(Path("params.yaml"))
        for address in stamping.stage_addresses(params):
            stamping.stamp_stage(address, params)

    before, process = stamps(), multiprocessing.get_context("fork").Process(target=survey)
    process.start()
    process.join()
    assert process.exitcode == 0
    return {name for name, _ in stamps() - before}


def test_a_second_repro_runs_nothing(built):
    assert not stages_run(shell("dvc repro", built))
    assert "data/runs/main/model.safetensors" in shell(
        "python -c 'import dvc.repo; print(dvc.repo.Repo().artifacts.read())'", built
    )


def test_an_experiment_reruns_from_finetune_and_shows_in_the_diffs(project):
    ran = stages_run(shell("dvc exp run -S p0=0.6", project))
    assert ran == {"finetune", "extract", "evaluate", "group", "tsne"} | READING_ALL
    assert "mAP" in json.loads(shell("dvc metrics diff --json", project))["metrics/scores.json"]
    plots = json.loads(shell("dvc plots diff --json", project))
    assert not plots.get("errors")
    assert {"metrics/losses/loss.tsv", "metrics/losses/contrast.tsv"} < plots["data"].keys()
    shares = plots["data"]["share kept"][0]["content"]["data"]["values"]
    assert {row["rev"]: float(row["kept_share"]) for row in shares if row["epoch"] == "1"} == {
        "HEAD": 0.1,
        "workspace": 0.6,
    }
    assert not re.search(
        r"^(data|plots)/(?!curves.csv)", shell("git ls-files && git log --all --name-only --format=", project), re.M
    )


def test_each_setting_invalidates_the_stages_that_use_it_and_no_others(project):
    assert {*READERS, "version", "preset"} == {*Params.model_fields, *built_in_names()}
    original = (project / "params.yaml").read_bytes()
    assert not stale(project)
    for name, (value, readers) in READERS.items():
        change(project, **{name: value})
        assert restamped(project) == readers | READING_ALL, name
        if name in ("method", "sets", "study"):  # DVC takes seconds to say the same
            assert stale(project) == readers | READING_ALL, name
        (project / "params.yaml").write_bytes(original)
        restamped(project)


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("clepr/methods/builtin/spcl.py", READING_ALL),
        ("clepr/methods/builtin/clepr.py", READING_ALL | {"finetune"}),
        ("clepr/methods/builtin/mmt.py", READING_ALL | {"finetune", "study_train@one"}),
        ("clepr/training/loop.py", TRAINING | EXTRACTING | {"study@one"}),
        ("clepr/data/csv_set.py", {"prepare@day", "prepare@dusk", "prepare_none"}),
        ("clepr/report/style.py", {"figures", "tsne"}),
        ("clepr/report/page.html", {"report"}),
        ("clepr/report/cards.html", {"report"}),
        ("clepr/cli/use.py", set()),
        ("stages/group.py", {"group"}),
    ],
)
def test_a_change_to_code_reruns_the_stages_that_run_it_and_no_others(built, file, stages):
    original = (built / file).read_bytes()
    (built / file).write_bytes(original + b"# a comment\n")
    try:
        assert restamped(built) == stages
    finally:
        (built / file).write_bytes(original)
        restamped(built)


def test_a_renamed_study_run_leaves_nothing_behind(project):
    change(project, study={"two": STUDY["one"]})
    (project / "metrics/study/my_notes.json").touch()
    shell("dvc repro survey", project)
    left = [*project.glob("metrics/study/*"), *project.glob("data/runs/study/*/")]
    assert [path.name for path in left] == ["my_notes.json"]
    change(project, study=STUDY)
    assert "study_train@one" not in stages_run(shell("dvc repro study", project))  # DVC's cache had it
    assert (project / "metrics/study/one.json").exists()
    assert {path.stem for path in project.glob("metrics/tables/*")} == {"runs", "clepr_3_data_sets", "clepr_5_methods"}


def test_the_pipelines_own_files_can_be_used_from_anywhere(built):
    run = built / "data/runs/main"
    features = [run / "features" / f"{split}.npz" for split in ("query", "gallery")]
    clepr("search", run / "model.safetensors", *features, "--top", "1", "--draw", "m.png", "--out", "m.csv")
    assert all(map(Path.exists, map(Path, [*pd.read_csv("m.csv").match, *pd.read_csv(run / "groups.csv").path])))
    assert (np.asarray(Image.open("m.png").convert("L")) == 0).mean() < 0.02  # no tile is black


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
        ("method: clepr ", "method: clpr ", "no method `clpr`"),
        ("target: dusk ", "target: dask ", "Did you mean `dusk`"),
        ("path: data/demo/dusk", "path: nowhere", "nowhere does not exist"),
        ("clusters: 8", "clusters: 800", "`clepr.clusters` is 800"),
        ("processes: 1", "processes: 3", "`clepr.bn_group`"),
    ],
)
def test_a_mistake_gets_one_message_before_any_training(project, old, new, message):
    path = project / "params.yaml"
    before, clepr_on = path.read_text("utf-8").replace("smoothing: 0.1", "smoothing: 0.2").split("\nclepr:")
    text = f"{before.replace(old, new, 1)}\nclepr:{clepr_on.replace(old, new, 1)}"
    path.write_text(text, "utf-8")
    output = shell("dvc repro", project, check=False)
    assert message in output
    assert "Traceback" not in output
    assert "loss" not in output


def test_dvc_push_sends_the_model_and_no_image_embedding_or_file_name(project, tmp_path):
    shell(f"dvc remote add -d store {tmp_path / 'store'} && dvc push", project)
    pushed = [path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file()]
    images = sorted((project / "data/demo/dusk").rglob("*.jpg"))
    secrets = [images[0].read_bytes()[-200:], np.load(project / "data/prepared/dusk/images.npy")[0].tobytes()]
    secrets += [np.load(file)["embeddings"][0].tobytes() for file in (project / "data/runs").rglob("*.npz")]
    secrets += [
        path.read_bytes() for path in (project / "plots/report.html", *(project / "plots/private").glob("*.p*"))
    ]
    secrets += [image.stem.encode(encoding) for image in images for encoding in ("utf-8", "utf-32-le")]
    secrets += [(project / "plots/groups/1.html").read_bytes()]
    assert len(secrets) > 200
    assert not [secret[:40] for secret in secrets if any(secret in content for content in pushed)]

    commit(project)
    shell(f"git clone -q {project} clone && cd clone && dvc pull", tmp_path)
    model = Path("data/runs/main/model.safetensors")
    assert (tmp_path / "clone" / model).read_bytes() == (project / model).read_bytes()


def test_the_report_holds_every_figure_and_asks_for_nothing(built):
    page = (built / "plots/report.html").read_text("utf-8")
    figures = list((built / "plots").glob("*/*.png"))
    assert page.count("data:image/png") == len(figures) >= 8
    assert "CLEPR, Table" in page
    assert all(figure.with_suffix(".pdf").exists() for figure in figures)
    assert {link[:1] if link[0] == "#" else link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {
        "#",
        "data:",
    }
    assert f"{json.loads((built / 'metrics/scores.json').read_text())['mAP']:.1f}" in page


def test_a_study_run_stopped_after_its_own_pretraining_does_not_repeat_that(project):
    change(project, study={"one": STUDY["one"] | {"pretrain": {"lr": 0.001}}})
    (project / "data/runs/study/one/model.safetensors").unlink()
    (project / "data/runs/study/one/model.safetensors").mkdir()  # so that the model cannot be written
    assert "Cannot write" in shell("python -m clepr.stages.study one", project, check=False)
    assert shell("dvc repro study_train", project).count("resuming after epoch 2 of 2") == 3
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
    # Each process that trains leaves its rank and their number, so that one process alone cannot pass.
    with (project / "clepr/methods/builtin/clepr.py").open("a") as file:
        file.write(WITNESS)
    change(project, processes=processes, machines=machines, address=f"127.0.0.1:{port}")
    (line,) = re.findall(r"^torchrun .*finetune$", (ROOT / "docs/long-runs.md").read_text("utf-8"), re.M)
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
    assert read_model(project / "data/runs/main/model.safetensors").settings["method"] == "clepr"
    assert {path.name for path in project.glob("trained-*")} == {"trained-0-of-2", "trained-1-of-2"}
