"""`clepr init`'s studies, and the tables that the demo leaves empty."""

import csv
import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from dvc.repo import Repo

from clepr.data.benchmarks import BENCHMARKS as PUBLISHED_SETS
from clepr.methods.registry import resolved, run_settings
from clepr.project.catalogue import VEHICLES, published_rows
from clepr.report.page import render_page
from clepr.report.results import Result
from clepr.report.table_formats import as_csv, as_latex, as_markdown
from clepr.report.tables import NOT_RUN, Table, all_tables
from clepr.settings.params import read_params, study_run
from clepr.training.timing import Rates
from tests.helpers import clepr, refusal, shell, write_image
from tests.layouts import BENCHMARKS

pytestmark = pytest.mark.usefixtures("tiny_benchmarks")
NAMES = {name.lower(): name for name in BENCHMARKS}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmarks")
    for write in BENCHMARKS.values():
        write(folder)
    (folder / "ibn.pth").touch()
    return folder


def initialised(*options):
    output = clepr("init", "project", *options)
    return read_params(Path("project/params.yaml")), output


def finished(params, **target_facts):
    """Each run as if it had run on complete copies, with a mAP of 50 plus twice its seed."""

    def facts(name):
        kind = "vehicle" if NAMES.get(name) in VEHICLES else "person"
        counts = {"train": {"images": 1, "identities": 1, "cameras": 1}}
        published = PUBLISHED_SETS[NAMES[name]].counts if name in NAMES else None
        return {
            "layout": "market" if name in NAMES else "none",
            "benchmark": NAMES.get(name),
            "kind": kind,
            "size": getattr(params.size, kind),
            "splits": counts if name in NAMES else {},
            "published": published,
            "differences": [],
        }

    results = []
    for name in params.study:
        run = study_run(params, name)
        scores = dict.fromkeys(("mAP", "rank1", "rank5", "rank10"), 50.0 + 2 * run.seed)
        record = {
            "settings": resolved(run),
            "sets": {"source": facts(run.source), "target": facts(run.target) | target_facts},
            "scores": scores | ({"source": dict.fromkeys(scores, 70.0)} if run.source != "none" else {}),
        }
        results.append(Result(Path(), record, pd.DataFrame({"mAP": []})))
    return results


def tables_of(results, params):
    return {table.name: pd.DataFrame(table.rows, columns=table.columns) for table in all_tables(results, params)}


@pytest.mark.slow
def test_the_paper_study_fills_every_published_row_and_dvc_accepts_it(root):
    params, output = initialised("--preset", "paper", "--data", root, "--ibn-weights", root / "ibn.pth")
    assert "estimated" in output
    assert "Left out" not in output
    with Repo("project") as repo:
        stages = {stage.name: stage for stage in repo.index.graph}
    assert {f"study@{name}" for name in params.study} <= stages.keys()
    assert study_run(params, "none_to_msmt17_spcl_ibn_true").network.weights == str(root / "ibn.pth")
    assert [run_settings(study_run(params, f"none_to_{name}_spcl")).steps for name in ("msmt17", "market1501")] == [
        800,
        400,
    ]
    assert len({json.dumps(resolved(study_run(params, name))) for name in params.study}) == len(params.study)

    tables = tables_of(finished(params), params)
    for name in {row.table for row in published_rows()}:
        rows = [row for row in published_rows() if row.table == name]
        table = tables[name][tables[name]["Published mAP"] != ""]
        assert table["Δ mAP"].tolist() == [f"{50 - row.scores['mAP']:+.1f}" if row.variant else "" for row in rows]
        assert (table.mAP == NOT_RUN).tolist() == [row.variant is None for row in rows]
    assert "Table 1 gives 80.2" in tables["clepr_5_methods"].Note.str.cat()
    assert "12,936 images" in tables["clepr_3_data_sets"].Published.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("reason", ["settings", "files", "size"])
def test_nothing_is_compared_unless_data_and_settings_are_the_papers(root, reason):
    params, _ = initialised("--preset", "paper", "--data", root)
    if reason == "settings":
        params = params.overlay({name: {"epochs": 9} for name in ("clepr", "p2lr", "mmt", "spcl")})
    facts = {"files": {"differences": ["one is missing"]}, "size": {"size": (128, 64)}}.get(reason, {})
    tables = tables_of(finished(params, **facts), params)
    assert not any("Δ mAP" in table for table in tables.values())
    assert set(tables["spcl_unsupervised"].mAP) == {"50.0", NOT_RUN}
    assert tables["spcl_unsupervised"].Seeds.tolist().count("1") == 2


def test_runs_that_the_data_do_not_allow_are_named(root):
    params, output = initialised("--preset", "paper", "--data", root / "Market-1501-v15.09.15")
    assert list(params.study) == ["none_to_market1501_spcl"]
    assert "DukeMTMC → Market1501, clepr: needs DukeMTMC" in output
    assert "none → Market1501, spcl: needs --ibn-weights" in output


@pytest.mark.slow
def test_ablations_over_seeds_fill_their_tables(root, monkeypatch):
    monkeypatch.delattr("clepr.methods.builtin.mmt.Mmt.check_target")  # these copies have fewer images than K
    params, _ = initialised("--source", root / "PersonX", "--target", root / "MSMT17_V1", "--ablations", "--seeds", 3)
    tables = tables_of(finished(params), params)
    for name in ("ablations", "clustering", "temperature", "momentum", "radius_gap"):
        assert set(tables[f"spcl_{name}"].mAP) == {"52.0 ± 2.0"}, name
    assert tables["spcl_bounds"].mAP.tolist() == ["50.0", "52.0 ± 2.0", "50.0"]
    assert tables["spcl_source_domain"].mAP.tolist() == ["70.0", "70.0 ± 0.0", "70.0 ± 0.0"]
    assert tables["clepr_4_contrast"].mAP.tolist() == ["52.0 ± 2.0"] * 4 + [NOT_RUN] * 8


def test_ablations_leave_out_what_could_not_run(monkeypatch):
    write_image(Path("crops/a.png"))
    monkeypatch.setattr("clepr.methods.builtin.spcl.MOST_DENSE_IMAGES", 0)
    params, output = initialised("--target", "crops", "--ablations")
    assert params.study_sources == ("none",)
    assert not any("clustering" in name for name in params.study)
    assert "the oracle: needs" in output


def test_init_picks_the_best_method_with_a_source_too(root):
    params, output = initialised("--source", root / "PersonX", "--target", root / "MSMT17_V1")
    assert params.method == "camera_contrast"
    assert "by a step timed on" in output


def test_the_estimate_follows_the_machines_speed(monkeypatch):
    write_image(Path("crops/a.png"))
    minutes = []
    for rate in (10, 2.5):
        monkeypatch.setattr("clepr.project.estimate.measure_rates", lambda *_, rate=rate: Rates(3 * rate, 10 * rate))
        minutes.append(int(re.search(r"about (\d+) minutes", clepr("init", rate, "--target", "crops"))[1]))
    assert minutes == [9, 36]  # 250 steps of 64 images


def test_text_stays_text_in_every_form(root):
    table = Table("t", "A & B", ["Task", "Δ"], [["=cmd|<b>_$%\\", "-1.5"]])
    assert list(csv.reader(io.StringIO(as_csv(table))))[1] == ["'=cmd|<b>_$%\\", "-1.5"]
    assert r"=cmd\|\<b\>\_\$%\\" in as_markdown(table)
    assert r"=cmd\textbar{}\textless{}b\textgreater{}\_\$\%\textbackslash{} & -1.5" in as_latex(table)

    params, _ = initialised("--preset", "paper", "--data", root)
    main = finished(params.overlay({"network": {"weights": "<script>"}}))[0]
    main.record.update(threshold=None, environment={}, scores={"note": "<i>"})
    page = render_page(main, [table], {})
    assert not any(tag in page for tag in ("<script>", "<i>", "<b>_"))
    assert "&lt;script&gt;" in page


def test_a_new_project_is_committed(root):
    params, _ = initialised("--preset", "demo")
    assert len(params.study) == 8
    assert shell("git status --porcelain", "project") == ""
    assert params.method == "clepr"
    assert "generate" in shell("dvc stage list --name-only", "project")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("new --preset cpu", "needs --target"),
        ("new --preset cup --target crops", "Did you mean `cpu`"),
        ("new --method spc --target crops", "Did you mean `spcl`"),
        ("new --target gone", "does not exist"),
        ("new --target crops --source crops", "has no identities"),
        ("new --target crops/tested.csv --method spcl", "train split"),
        ("new --target crops --seeds 3", "--seeds repeats"),
        ("new --target-folders camera", "needs --target"),
        ("new --target crops --source-pattern x", "needs --source"),
        ("new --kind vehicle", "needs --target or --source"),
        ("new --target crops --ibn-weights crops/a.png", "--ibn-weights is for"),
        ("new --data crops", "holds no benchmark"),
        ("crops --target crops", "is there already"),
        ("crops/new --target crops", "never writes there"),
    ],
)
def test_init_refuses_and_leaves_nothing(options, message):
    write_image(Path("crops/a.png"))
    Path("crops/tested.csv").write_text("path,identity,split\na.png,1,query\na.png,1,gallery\n")
    assert message in refusal("init", *options.split())
    assert sorted(map(str, Path().rglob("*"))) == ["crops", "crops/a.png", "crops/tested.csv"]
