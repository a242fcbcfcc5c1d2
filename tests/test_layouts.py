import json
import shutil
from pathlib import Path

import pytest

from clepr.evaluation.results import evaluate_run
from clepr.training.adaptation import adapt
from clepr.training.engine import Engine
from clepr.training.extraction import TEST_SPLITS, extract_run
from clepr.training.preflight import check_source, check_target
from clepr.training.pretraining import pretrain
from clepr.training.resume import Checkpoint
from tests.helpers import clepr, listed, prepared, refusal, write_image
from tests.layouts import BENCHMARKS, market, msmt17, vehicleid

pytestmark = pytest.mark.usefixtures("tiny_benchmarks")


def inspected(path, *options):
    return json.loads(clepr("inspect", path, "--json", *options))


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_is_found_from_above_and_trains(name, params, tmp_path):
    BENCHMARKS[name](tmp_path / "unpacked")
    run = params(method="spcl")
    data, engine = prepared("unpacked", "set", run.size), Engine(run)
    assert data.summary["benchmark"] == name
    assert data.summary["splits"]["train"] == {
        "images": 48,
        "identities": 8,
        "cameras": 0 if name == "VehicleID" else 2,
    }
    assert data.size == (run.size.vehicle if name.startswith("Ve") else run.size.person)

    check_source(run, data)
    check_target(run, data, data)
    pretrain(run, engine, data, Path("pretrained"), Checkpoint())
    adapt(run, engine, (data, data), Path("pretrained"), Path("run"), Checkpoint())
    extract_run(run, engine, (data, data), TEST_SPLITS, Path("run"))
    evaluate_run((data, data), Path("run"), Path("scores.json"))
    scores = json.loads(Path("scores.json").read_text())
    assert ("mAP" in scores) == ("source" in scores) == (name != "VehicleX")
    assert "published" in scores["target_differs"]


def test_only_the_file_name_is_parsed_and_whole(tmp_path):
    table = listed(market(tmp_path / "12_c3", cameras=(1, 10, 12))).table
    assert set(table.camera) == {"1", "10", "12"}
    assert set(table.identity[table.split == "train"]) == set("12345678")


def test_the_market_release_has_junk_distractors_and_clutter(tmp_path):
    root = BENCHMARKS["Market1501"](tmp_path)
    for name in ("-1_c1s1_0_0.jpg", "0000_c1s1_0_0.jpg", "0009_c1s1_9_0.jpg.jpg"):
        write_image(root / "bounding_box_test" / name)
    write_image(root / "gt_bbox" / "0001_c1s1_0_0.jpg")
    (root / "query" / "Thumbs.db").write_text("x")
    (root / "query" / "._0009_c1s1_0_0.jpg").write_text("x")
    shutil.copytree(root, tmp_path / "__MACOSX" / root.name)
    facts = inspected(tmp_path)
    assert [counts["images"] for counts in facts["splits"].values()] == [48, 8, 18]
    assert "train: 48 images found, 12,936 published" in facts["differences"]
    assert "48 (published: 12,936)" in clepr("inspect", root)


def test_both_versions_of_msmt17_agree(tmp_path):
    first = inspected(msmt17(tmp_path / "V1"))
    assert first["splits"] == inspected(msmt17(tmp_path / "V2", ("mask_train_v2", "mask_test_v2")))["splits"]
    assert first["splits"]["query"] == {"images": 8, "identities": 4, "cameras": 2}


def test_vehicleid_has_one_gallery_image_of_each_identity(tmp_path):
    splits = inspected(vehicleid(tmp_path / "v"))["splits"]
    assert (splits["gallery"]["images"], splits["gallery"]["identities"], splits["query"]["images"]) == (4, 4, 20)


@pytest.mark.parametrize(
    ("folder", "splits"),
    [("bounding_box_train", {"query": 8, "gallery": 16}), ("query", {"train": 48, "query": 8, "gallery": 8})],
)
def test_a_copy_with_a_split_missing_is_read_as_far_as_it_goes(tmp_path, folder, splits):
    shutil.rmtree(market(tmp_path / "m") / folder)
    assert {split: counts["images"] for split, counts in inspected("m")["splits"].items()} == splits


def test_a_query_without_its_gallery_is_refused(tmp_path):
    shutil.rmtree(market(tmp_path / "m") / "bounding_box_test")
    assert "The gallery split of m is missing" in refusal("inspect", "m")


def test_of_two_sets_none_is_guessed(tmp_path):
    for name in ("labeled", "detected"):
        market(tmp_path / "cuhk03-np" / name)
    assert "cuhk03-np/detected" in refusal("inspect", tmp_path)
    assert inspected("cuhk03-np/detected")["benchmark"] == "CUHK03-detected"
