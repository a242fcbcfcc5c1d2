"""`identify`, `group --visits`, the gallery that grows and the Python API, as users call them."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from clepr import InputError, load
from clepr.labels.probability import Calibration
from clepr.models.model_file import read_facts
from clepr.use.model import Model
from tests.helpers import ROOT, adapted, clepr, refusal, shell, synthetic, write_image

STORED = ROOT / "tests" / "stored"
NAMES = ["=anna", "007", *"cdefgh"]  # of the eight who are known; two more are not


@pytest.fixture
def people():
    """known/NAME/ has four images of each of NAMES, and asked/ two of all ten. known.csv says where and when."""
    train, rows = synthetic().split("train"), []
    for name, pixels in zip(train.manifest.path, train.pixels, strict=True):
        who, shot = map(int, name.removesuffix(".png").split("_"))
        if shot < 2 or who < len(NAMES):
            path = Path("asked", name) if shot < 2 else Path("known", NAMES[who], name)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
            rows += (
                [(path, NAMES[who], f"cam{shot % 2}", f"t{who}", f"2024-05-01T1{who}:00:0{shot}")] if shot > 1 else []
            )
    pd.DataFrame(rows, columns=["path", "identity", "camera", "track", "time"]).to_csv("known.csv", index=False)


def text_of(path):
    return pd.read_csv(path, dtype=object, na_filter=False)


@pytest.fixture
def embedded(monkeypatch):
    """The names of the images that went through the network."""
    names, embed = [], Model.embed_readable
    monkeypatch.setattr(
        Model, "embed_readable", lambda self, paths: names.extend(Path(p).name for p in paths) or embed(self, paths)
    )
    return names


@pytest.mark.parametrize("known", ["known", "known.csv"])
def test_identify_takes_folders_a_csv_or_a_feature_file_of_either(known, model_path, people):
    clepr("embed", model_path, known, "--out", "known.npz")
    assert "(a stranger)" in clepr("identify", model_path, "asked", known, "--out", "a.csv")
    clepr("identify", model_path, "asked", "known.npz", "--out", "b.csv")
    table = text_of("a.csv")
    assert table.equals(text_of("b.csv"))
    assert list(table) == ["query", "identity", "probability"]
    assert table.identity.tolist() == np.repeat(["'=anna", *NAMES[1:], "", ""], 2).tolist()
    assert ((table.probability.astype(float) >= 0.5) == (table.identity != "")).all()
    assert all(load(model_path).identify("asked", known, least=0).identity)


def test_a_time_that_cannot_be_read_leaves_the_known_their_names(model_path, people):
    known = text_of("known.csv")
    known[["path"]].assign(identity="Dr " + known.identity, time="01/05/2024 10:00").to_csv("dated.csv", index=False)
    clepr("embed", model_path, "dated.csv", "--out", "dated.npz")
    for file in ("dated.csv", "dated.npz"):
        names = load(model_path).identify("asked", file).identity
        assert names.tolist() == np.repeat([*(f"Dr {name}" for name in NAMES), "", ""], 2).tolist()


def test_known_images_with_no_identities_are_refused_before_any_work(model_path, people, embedded):
    assert "no identity's folder" in refusal("identify", model_path, "asked", "asked")
    for camera in ("cam1", "cam2"):
        shutil.copytree("asked", f"site/{camera}")
    assert "look like cameras" in refusal("identify", model_path, "asked", "site")
    for columns in (["path", "camera"], ["path"]):
        text_of("known.csv")[columns].to_csv("bare.csv", index=False)
        assert "no identities" in refusal("identify", model_path, "asked", "bare.csv")
    text_of("known.csv").replace({"identity": {"d": "C"}}).to_csv("alike.csv", index=False)
    assert "differ only in case" in refusal("identify", model_path, "asked", "alike.csv")
    assert "one of the inputs" in refusal("identify", model_path, "asked", "known.csv", "--out", "known.csv")
    assert "same file" in refusal("group", model_path, "asked", "--out", "g.csv", "--visits", "./g.csv")
    assert not embedded


def test_search_says_what_is_known_of_a_match_and_python_gives_the_same(model_path, people):
    printed = clepr("search", model_path, "asked/1_0.png", "known.csv", "--out", "m.csv")
    table, model = text_of("m.csv"), load(model_path)
    assert printed.count(" likely") == 4
    assert set(zip(table.identity[:4], table.track[:4], strict=True)) == {("007", "t1")}
    assert table.time[0].startswith("2024-05-01T11:00")
    gallery = model.gallery(pd.read_csv("known.csv"))
    for query in ("asked/1_0.png", [Path("asked/1_0.png")], np.array(Image.open("asked/1_0.png"))):
        matches = model.search(query, gallery)
        assert list(matches) == list(table)
        assert matches.match.tolist() == table.match.tolist()
        np.testing.assert_allclose(matches.probability, table.probability.astype(float), atol=2e-3)
    for wrong, message in (([], "no images"), (pd.DataFrame({"file": ["a"]}), "`path`"), (["gone.png"], "gone.png")):
        with pytest.raises(InputError, match=message):
            model.search(wrong, gallery)
    with pytest.raises(InputError, match="another model"):
        load(STORED / "model-2.safetensors").search("asked", gallery)


def test_training_stores_the_calibration_and_search_applies_it(model_path, people, params, tmp_path, monkeypatch):
    monkeypatch.setattr("clepr.training.adaptation.find_calibration", lambda *_: Calibration(-9.0))
    careful = adapted(params(method="camera_contrast", source="none"), tmp_path) / "model.safetensors"
    assert " likely" in clepr("search", model_path, "asked/1_0.png", "known")
    assert " likely" not in clepr("search", careful, "asked/1_0.png", "known")


def test_a_gallery_of_three_stays_low_and_says_so(model_path, people, logged):
    matches = load(model_path).search("asked/2_0.png", [f"known/{NAMES[who]}/{who}_2.png" for who in (2, 3, 4)])
    assert matches.probability.max() < 0.5
    assert "too few" in logged.text


def test_visits_say_who_was_where_and_when(model_path, people):
    clepr("group", model_path, "known.csv", "--out", "g.csv", "--visits", "v.csv")
    groups, visits = text_of("g.csv"), text_of("v.csv")
    assert list(visits) == ["group", "camera", "first", "last", "images"]
    assert len(visits) == 2 * len(NAMES)
    own = visits[visits.group == groups.group[groups.path.str.contains("/007/")].iloc[0]]
    assert own.iloc[:, 1:].to_numpy().tolist() == [
        ["cam0", "2024-05-01T11:00:02", "2024-05-01T11:00:04", "2"],
        ["cam1", "2024-05-01T11:00:03", "2024-05-01T11:00:05", "2"],
    ]


def test_a_gallery_grows_and_shrinks_and_only_new_images_are_embedded(model_path, people, embedded):
    clepr("embed", model_path, "known", "--out", "g.npz")
    shutil.rmtree("known/007")
    Path("known/c/2_2.png").rename("known/c/moved.png")
    write_image(Path("known/d/3_2.png"), 1)
    write_image(Path("known/new/new.png"), 2)
    embedded.clear()
    clepr("embed", model_path, "known", "--out", "g.npz", "--folders", "identity")
    assert embedded == ["3_2.png", "new.png"]
    clepr("embed", model_path, "known", "--out", "fresh.npz", "--folders", "identity")
    grown, fresh = np.load("g.npz"), np.load("fresh.npz")
    assert set(grown["identities"]) == {*NAMES, "new"} - {"007"}
    assert grown["paths"].tolist() == fresh["paths"].tolist()
    np.testing.assert_allclose(grown["embeddings"], fresh["embeddings"], atol=1e-5)


def test_an_empty_file_or_another_models_is_replaced(model_path, people, embedded):
    Path("g.npz").touch()
    for model in (STORED / "model-2.safetensors", model_path):
        embedded.clear()
        clepr("embed", model, "asked", "--out", "g.npz")
        assert (len(embedded), np.load("g.npz")["model"]) == (20, load(model).fingerprint)


@pytest.mark.parametrize("command", ["group model a.npz", "search model a.npz known", "identify model a.npz known"])
def test_every_command_leaves_out_a_file_that_has_changed(command, model_path, people):
    shutil.copy(model_path, "model")
    clepr("embed", "model", "asked", "--out", "a.npz")
    write_image(Path("asked/4_0.png"), 99)
    clepr(*command.split(), "--out", "o.csv")
    names = {Path(path).name for path in text_of("o.csv").iloc[:, 0]}
    assert names == {path.name for path in Path("asked").iterdir()} - {"4_0.png"}


@pytest.mark.parametrize("version", [1, 2])
def test_older_models_get_probabilities(version, people):
    path = STORED / f"model-{version}.safetensors"
    model = load(path)
    assert read_facts(path).dimensions == model.dimensions
    first = model.search("asked", "known").query("rank == 1").probability.to_numpy()
    assert first[:16].mean() > 0.5 > first[16:].mean()


def test_evaluate_in_python_gives_the_commands_scores(model_path, people):
    shutil.copytree("known", "set/gallery")
    for who, name in enumerate(NAMES):
        write_image(Path(f"set/query/{name}/q.png"), who)
    both = []
    for options in ([], ["--rerank"]):
        both.append(json.loads(clepr("evaluate", model_path, "set", "--folders", "identity", "--json", *options)))
        assert load(model_path).evaluate("set", bool(options), folders="identity").loc["looks"].to_dict() == both[-1]
    assert list(both[0]) == list(both[1]) == ["mAP", "rank1", "rank5", "rank10", "mINP"]
    assert both[0] != both[1]


@pytest.mark.slow
def test_feature_files_need_neither_the_network_nor_faiss(model_path, people):
    clepr("embed", model_path, "known.csv", "--out", "k.npz")
    Path("ask.py").write_text(
        "import sys\nfrom clepr.cli import app\n"
        "for command in ('search k.npz k.npz', 'identify k.npz k.npz', 'group k.npz', 'embed known.csv'):\n"
        "    name, *inputs = command.split()\n"
        "    out = 'k.npz' if name == 'embed' else 'o.csv'\n"
        "    app([name, sys.argv[1], *inputs, '--out', out], standalone_mode=False)\n"
        "print('loaded:', {'timm', 'faiss', 'matplotlib', 'sklearn', 'torch'} & set(sys.modules))\n"
    )
    assert "loaded: {'torch'}" in shell(f"{sys.executable} ask.py {model_path}", ".")
