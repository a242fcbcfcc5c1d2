"""What the commands write, and the files of theirs that come back changed."""

import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from clepr import InputError, load
from clepr.models.encoder import Architecture, Encoder
from clepr.models.model_file import read_model, save_model
from tests.helpers import ROOT, clepr, refusal, shell, write_image

STORED = ROOT / "tests" / "stored"
MODEL = STORED / "model-2.safetensors"


@pytest.fixture
def gallery():
    for who in range(4):
        write_image(Path(f"g/{who}.png"), who)
    shutil.copy("g/0.png", "query.png")
    clepr("embed", MODEL, "g", "--out", "g.npz")
    return Path("g.npz")


def matched(*options):
    clepr("search", MODEL, "query.png", "g.npz", "--out", "m.csv", *options)
    return [Path(path).name for path in pd.read_csv("m.csv").match]


def test_embed_leaves_out_and_lists_what_it_cannot_read(gallery):
    whole = np.load(gallery)["embeddings"]
    Path("g/1.png").write_bytes(Path("g/1.png").read_bytes()[:60])
    Path("g/empty.jpg").touch()
    clepr("embed", MODEL, "g", "--out", gallery)
    saved = np.load(gallery)
    np.testing.assert_allclose(saved["embeddings"], whole[[0, 2, 3]], atol=1e-5)
    assert [Path(path).name for path in saved["paths"]] == ["0.png", "2.png", "3.png"]
    assert [Path(line.partition(": ")[0]).name for line in saved["left_out"]] == ["1.png", "empty.jpg"]
    assert "Cannot read 1 of 1" in refusal("embed", MODEL, "g/empty.jpg", "--out", "none.npz")


@pytest.mark.slow
def test_a_reader_that_stops_early_gets_no_error(gallery):
    assert shell(f"python -u -m clepr search {MODEL} query.png {gallery} | true", Path()).count("rror") == 0


def test_embed_needs_only_a_csvs_paths(gallery):
    Path("list.csv").write_text("path,split,time\ng/0.png,other,05/01/2024\ngone.png,,\n")
    clepr("embed", MODEL, "list.csv", "--out", gallery)
    assert [Path(str(np.load(gallery)[key][0]).partition(": ")[0]).name for key in ("paths", "left_out")] == [
        "0.png",
        "gone.png",
    ]


@pytest.mark.parametrize("size", [(0, 5), (5, 0)])
def test_the_library_refuses_a_crop_with_no_area(size):
    with pytest.raises(InputError, match="image 1: it has no width or no height"):
        load(MODEL).embed([Image.new("RGB", (5, 5)), Image.new("RGB", size)])


@pytest.mark.parametrize("version", [1, 2])
def test_a_changed_file_is_never_the_match(gallery, version):
    if version == 1:
        saved = np.load(gallery)
        np.savez(gallery, **{key: saved[key] for key in ("paths", "embeddings", "model")}, version=1)
    assert matched()[0] == "0.png"
    write_image(Path("g/0.png"), 99)
    Path("g/1.png").unlink()
    assert sorted(matched("--draw", "m.png")) == ["1.png", "2.png", "3.png"]
    assert len(matched("--top", "1")) == 1


def test_a_file_that_is_written_again_keeps_its_mode(gallery):
    for mode in (0o600, 0o664):
        gallery.chmod(mode)
        clepr("embed", MODEL, "g", "--out", gallery)
        assert stat.S_IMODE(gallery.stat().st_mode) == mode


@pytest.mark.parametrize("names_it", ["g.npz", "list.csv"])
def test_no_output_replaces_an_image_that_an_input_names(gallery, names_it):
    Path("list.csv").write_text("path\ng/2.png\n")
    Path("link").symlink_to("g")
    before = Path("g/2.png").read_bytes()
    assert "one of the input images" in refusal("search", MODEL, "query.png", names_it, "--draw", "link/2.png")
    assert Path("g/2.png").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows * 10, "not unit rows, and row 0 has the length 10"),
        (lambda rows: np.where(np.arange(4)[:, None] == 2, np.nan, rows), "row 2 holds NaN"),
        (lambda rows: np.eye(4), "4 values an image, and the model gives 128"),
        (lambda rows: rows[:3], "one row for each path"),
    ],
)
def test_a_feature_file_with_wrong_rows_is_refused(gallery, change, message):
    saved = dict(np.load(gallery))
    np.savez("edited.npz", **saved | {"embeddings": change(saved["embeddings"])})
    assert message in refusal("group", MODEL, "edited.npz", "--out", "groups.csv")


def test_a_feature_file_in_float16_gives_the_same_matches(gallery):
    expected, saved = matched(), dict(np.load(gallery))
    np.savez_compressed(gallery, **saved | {"embeddings": saved["embeddings"].astype(np.float16)})
    assert matched() == expected


def test_the_fingerprint_covers_the_image_size():
    small, large = (Encoder(Architecture("test_resnet", size)) for size in ((32, 16), (64, 32)))
    large.load_state_dict(small.state_dict())
    for name, encoder in (("small", small), ("large", large)):
        save_model(Path(name), encoder, {})
    assert read_model(Path("small")).fingerprint != read_model(Path("large")).fingerprint


def test_a_gallery_of_0_2_0_opens_with_its_model():
    clepr("search", MODEL, STORED / "image-1.png", STORED / "features-1-of-model-2.npz", "--out", "m.csv")
    assert pd.read_csv("m.csv").match[0] == "image-1.png"


def test_awkward_names_stay_one_cell():
    names = ["a\rb.png", 'c,"d".png', os.fsdecode(b"\xff.png")]
    for seed, name in enumerate(names):
        write_image(Path("g", name), seed)
    clepr("embed", MODEL, "g", "--out", "g.npz")
    clepr("group", MODEL, "g.npz", "--out", "groups.csv")
    table = pd.read_csv("groups.csv", dtype=object, encoding_errors="surrogateescape")
    assert [Path(path).name for path in table.path] == names


def test_git_takes_nothing_that_the_commands_leave_in_a_project(gallery):
    clepr("init", "site", "--target", "g")
    for name in (
        "gallery.npz",
        "matches.csv",
        "m.png",
        "m.pdf",
        "model.onnx",
        "dvc_plots/index.html",
        "out/groups.csv",
    ):
        Path("site", name).parent.mkdir(exist_ok=True)
        Path("site", name).touch()
    assert shell("git status --porcelain", "site") == ""


def test_a_query_and_a_gallery_are_scored_and_copies_and_leaks_do_not_flatter():
    for who in range(3):
        write_image(Path(f"set/query/p{who}/a.png"), who)
        write_image(Path(f"set/gallery/p{who}/b.png"), (who + 1) % 3, size=(64, 32))  # it looks like another's query
    honest = json.loads(clepr("evaluate", MODEL, "set", "--folders", "identity", "--json"))
    assert honest["rank1"] == 0
    for who in range(3):
        Image.open(f"set/query/p{who}/a.png").save(f"set/gallery/p{who}/copy.{'bmp' if who else 'png'}")
    shutil.copytree("set/gallery/p0", "set/train/p0")
    scores = json.loads(clepr("evaluate", MODEL, "set", "--folders", "identity", "--json"))
    assert scores["rank1"] == 0
    assert (scores["test_images_in_training"], scores["test_identities_in_training"]) == (3, 1)
