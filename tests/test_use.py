import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

from clepr import load
from clepr.models.feature_file import read_features
from clepr.models.model_file import read_model
from clepr.settings.schema import DataSet
from clepr.training.engine import Engine
from clepr.training.extraction import extract_splits
from clepr.use.partition import find_groups
from tests.helpers import ROOT, adapted, clepr, clumps, prepared, refusal, same_partition, synthetic


@pytest.fixture
def crops():
    Path("crops").mkdir()
    train = synthetic().split("train")
    for name, pixels in zip(train.manifest.path, train.pixels, strict=True):
        Image.fromarray(pixels).resize((40, 90)).save(f"crops/{name}")
    return Path("crops")


@pytest.mark.slow
def test_every_way_to_embed_agrees(crops, params, tmp_path):
    # A random network's few live features exaggerate every rounding, of bfloat16 and of resizing too.
    run = params(method="camera_contrast", source="none", precision="auto")
    model_path = adapted(run, tmp_path) / "model.safetensors"
    before = sorted(crops.iterdir())
    clepr("embed", model_path, crops, "--out", "f.npz")
    clepr("export", model_path, "--out", "m.onnx")
    saved = np.load("f.npz")
    paths, embeddings = saved["paths"].tolist(), saved["embeddings"]
    assert embeddings.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, atol=1e-5)

    data = prepared("crops", "set", run.size)
    extract_splits(Engine(run), read_model(model_path), data, DataSet(path="crops"), ["train"], Path())
    staged = read_features(Path("train.npz"))
    images = [Image.open(path) for path in paths]
    session = onnxruntime.InferenceSession("m.onnx")
    for other in (
        load(model_path).embed(images),
        staged.embeddings[[staged.paths.index(path) for path in paths]],
        session.run(None, {"images": np.stack(images)})[0],
    ):
        assert (other * embeddings).sum(1).min() >= 0.999
    assert sorted(crops.iterdir()) == before
    assert str(ROOT).encode() not in Path("m.onnx").read_bytes()


@pytest.mark.slow
def test_export_writes_nothing_if_the_runtime_disagrees(model_path, monkeypatch):
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *_: [np.zeros((1, 1))])
    assert "differ" in refusal("export", model_path, "--out", "m.onnx")
    assert not list(Path().iterdir())


def test_search_takes_a_folder_or_a_saved_gallery(model_path, crops):
    shutil.copy(crops / "3_0.png", "[red]$x$.png")
    clepr("embed", model_path, crops, "--out", "g.npz")
    printed = clepr("search", model_path, "[red]$x$.png", crops, "--out", "a.csv", "--draw", "a.png")
    clepr("search", model_path, "[red]$x$.png", "g.npz", "--out", "b.csv")
    table = pd.read_csv("a.csv")
    assert table.equals(pd.read_csv("b.csv"))
    assert list(table) == ["query", "rank", "match", "similarity", "probability", "camera", "track", "time", "identity"]
    assert table["rank"].tolist() == list(range(1, 11))
    assert {Path(path).name[0] for path in table.match[:6]} == {"3"}
    assert load(model_path).threshold <= table.similarity[0] <= 1
    assert "[red]$x$.png" in printed
    assert Image.open("a.png").width > 500


def test_many_queries_in_a_gallery_smaller_than_top(model_path, crops):
    clepr("search", model_path, crops, crops / "0_0.png", "--out", "a.csv")
    assert pd.read_csv("a.csv")["rank"].tolist() == [1] * 60


def test_group_finds_the_identities(model_path, crops):
    clepr("group", model_path, crops, "--out", "g.csv")
    table = pd.read_csv("g.csv")
    assert list(table) == ["path", "group"]
    assert same_partition(table.group.astype(int), [int(Path(path).name[0]) for path in table.path])


@pytest.mark.parametrize(("count", "identities"), [(1, 1), (2, 2), (6, 1), (12, 4), (600, 30)])
def test_groups_need_no_count_at_any_size(count, identities):
    features, truth = clumps(0, count, identities, 64, spread=0.3)
    assert same_partition(find_groups(features.numpy(), 0.6), truth)


def test_a_gallery_of_another_model_is_refused(model_path, crops):
    clepr("embed", model_path.parents[1] / "pretrained" / "network1.safetensors", crops, "--out", "other.npz")
    assert "another model" in refusal("search", model_path, crops, "other.npz")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("embed gone crops --out o.npz", "no model file at gone"),
        ("embed crops/0_0.png crops --out o.npz", "not a clepr model"),
        ("embed weights crops --out o.npz", "not a clepr model"),
        ("embed cut crops --out o.npz", "damaged"),
        ("embed flipped crops --out o.npz", "checksum"),
        ("embed model empty --out o.npz", "holds no JPEG"),
        ("embed model gone --out o.npz", "does not exist"),
        ("embed model crops --out model/o.npz", "Cannot write"),
        ("embed model crops --out empty", "Cannot write"),
        ("embed model crops --out crops/o.npz", "never writes there"),
        ("embed model crops --out weights", "must end in .npz"),
        ("search model crops cut.npz --out o.csv", "not a clepr feature file"),
        ("search model crops/0_0.png crops --draw crops/0_1.png", "never writes there"),
        ("group model list.csv --out list.csv", "one of the inputs"),
        ("group model list.csv --out o.csv", "do not exist"),
        ("export cut --out o.onnx", "damaged"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(command, message, model_path, weights, crops):
    content = model_path.read_bytes()
    files = {"model": content, "cut": content[:-9], "flipped": content[:-1] + bytes([content[-1] ^ 1])}
    files |= {"weights": weights.read_bytes(), "cut.npz": b"PK\3\4", "list.csv": b"path\ngone.png\n"}
    for name, data in files.items():
        Path(name).write_bytes(data)
    Path("empty").mkdir()
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()}
    assert message in refusal(*command.split())
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()} == before
