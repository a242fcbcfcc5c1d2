import os
import shutil
import struct
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import clepr
from clepr.common.errors import InputError
from clepr.data.decode import decode
from clepr.data.manifest import build_manifest
from clepr.data.prepared import open_prepared
from clepr.data.walk import walk
from clepr.evaluation.protocol import pairs_to_score
from tests.helpers import listed, prepared, write_image

CLEAN = "path,identity,camera,split\nim/a b.png,007,é,train\nim/ü.png,TRUE,2,query\nim/c.png,TRUE,é,gallery\n"
ROWS = [["im/a b.png", "007", "é", "train"], ["im/c.png", "TRUE", "é", "gallery"], ["im/ü.png", "TRUE", "2", "query"]]
SAVED_AS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "title and empty rows": ("My crops,,,\n\n" + CLEAN + ",,,\n\n").encode(),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()).encode(),
    "spaces and capitals": CLEAN.replace(",", " , ").replace("path", "Path").replace("train", "TRAIN").encode(),
    "index column": "".join(f"{n or ''},{line},\n" for n, line in enumerate(CLEAN.splitlines())).encode(),
    "split accents": CLEAN.replace("é", "e\u0301").replace("ü", "u\u0308").encode(),
    "twice": (CLEAN * 2).encode(),
}


@pytest.fixture
def table():
    for seed, (path, *_) in enumerate(ROWS):
        write_image(Path(path), seed)
    return Path("set.csv")


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_way_of_saving_a_csv_gives_the_same_table(table, form):
    table.write_bytes(SAVED_AS[form])
    assert listed(table).table.drop(columns=["track", "time"]).to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("im/", "gone/"), r"(?s)3 files.*line 2: gone/a b.png.*line 4: gone/c.png"),
        (CLEAN.replace("path", "file"), "no header with a `path`"),
        (CLEAN.replace("gallery", "galery"), "line 4.*Did you mean `gallery`"),
        (CLEAN.replace("TRUE,2", ",2"), "line 3: a query needs an identity"),
        (CLEAN.replace("TRUE,2", "TRUE,"), "line 3: no camera"),
        (CLEAN + "im/c.png,other,1,gallery\n", "line 5.*listed before"),
        (CLEAN.replace("query", "train"), "query split.*missing"),
        (CLEAN.replace("gallery", ""), "line 4: no split: the cell is empty"),
        ("path\n", "lists no images"),
    ],
)
def test_a_bad_csv_is_refused_by_line(table, text, message):
    table.write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        build_manifest(listed(table))


def test_a_sixteen_bit_image_takes_little_more_memory_than_its_bytes():
    Image.new("I;16", (4000, 4000), 257 * 9).save("large.png")
    tracemalloc.start()
    assert (decode("large.png", (4, 2)) == 9).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 4000**2


def save_turned(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(path, exif=exif, lossless=True)


def sixteen_bits(image, order="<u2"):
    return Image.fromarray((np.asarray(image.convert("L")).astype(np.uint16) * 257).astype(order))


FORMS = {
    "a.BMP": Image.Image.save,
    "a.gif": Image.Image.save,
    "a.ppm": Image.Image.save,
    "a.tga": Image.Image.save,
    "a.jp2": Image.Image.save,
    "a.tiff": Image.Image.save,
    "a.webp": lambda image, path: image.save(path, lossless=True),
    "misnamed.JPG": lambda image, path: image.save(path, "PNG"),
    "palette.png": lambda image, path: image.quantize().save(path),
    "alpha ü.png": lambda image, path: image.convert("RGBA").save(path),
    "cmyk.tif": lambda image, path: image.convert("CMYK").save(path),
    "turned.png": save_turned,
    "turned.tif": save_turned,
    "turned.webp": save_turned,
    "grey.png": lambda image, path: image.convert("L").save(path),
    "grey alpha.png": lambda image, path: image.convert("LA").save(path),
    "grey16.png": lambda image, path: sixteen_bits(image).save(path),
    "grey16.tif": lambda image, path: sixteen_bits(image, ">u2").save(path),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_image_form_gives_the_embedding_of_its_clean_twin(name, model_path):
    clean = Image.open(write_image(Path("clean.png"), size=(80, 30))).copy()
    clean = clean.convert("L").convert("RGB") if name.startswith("grey") else clean
    FORMS[name](clean, Path(name))
    model = clepr.load(model_path)
    assert np.array_equal(model.embed([name]), model.embed([clean]))


def test_clutter_is_skipped_and_links_are_followed(tmp_path):
    for name in ("crops/a/x.JPG", "crops/.hidden/y.jpg", "crops/__MACOSX/y.jpg", "crops/._x.jpg", "elsewhere/z.png"):
        write_image(Path(name))
    Path("crops/notes.txt").write_text("x")
    Path("crops/link").symlink_to(tmp_path / "elsewhere")
    Path("crops/a/loop").symlink_to(tmp_path / "crops")
    assert walk(Path("crops"))[0] == ["a/x.JPG", "link/z.png"]


def huge_png(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_all_unreadable_images_are_named_at_once():
    good = write_image(Path("crops/good.jpg"), size=(128, 64)).read_bytes()
    bad = {
        "cut.jpg": good[:-200],
        "empty.png": b"",
        "text.jpg": b"hello",
        "big.png": huge_png(12_500),
        "huge.png": huge_png(10**5),
    }
    for name, content in bad.items():
        Path("crops", name).write_bytes(content)
    Path("crops/dangling.jpg").symlink_to("nowhere")
    with pytest.raises(InputError, match="6 of 7") as error:
        prepared("crops")
    assert all(name in str(error.value) for name in [*bad, "dangling.jpg"])
    assert str(error.value).count("150 million pixels") == 2
    assert not list(Path("out").iterdir())


def test_names_and_places_do_not_change_what_is_trained_on():
    for number in range(12):
        write_image(Path(f"one/{number}.png"), number)
        write_image(Path(os.fsdecode(b'two/\xff,"\r%d.png' % (99 - number))), number)
    shutil.copytree("one", "moved/here")
    for name in ("one", "two", "moved/here"):
        prepared(name, Path("out", name))
    assert Path("out/one/images.npy").read_bytes() == Path("out/two/images.npy").read_bytes()
    assert all(Path("two", path).exists() for path in open_prepared(Path("out/two")).manifest.path)
    assert all(
        file.read_bytes() == Path("out/moved/here", file.name).read_bytes() for file in Path("out/one").iterdir()
    )


@pytest.mark.parametrize(("cameras", "shots"), [(1, 2), (2, 1), (3, 3)])
def test_a_labelled_set_is_split_by_identity(cameras, shots):
    for number in range(20 * cameras * shots):
        write_image(Path(f"crops/p{number % 20}/cam{number // 20 % cameras}_{number}.png"), number)
    manifest = build_manifest(listed(Path("crops"), "identity", camera_pattern=r"cam(\d+)"))
    train, query, gallery = (manifest[manifest.split == split] for split in ("train", "query", "gallery"))
    assert (train.identity.nunique(), query.identity.nunique()) == (16, 4)
    assert set(query.identity) == set(gallery.identity) == set(manifest.identity) - set(train.identity)
    assert pairs_to_score(query, gallery).true.sum(1).all()


def test_folders_mean_nothing_until_the_user_says_what():
    write_image(Path("crops/door/monday/a.png"))
    rows = {how: listed(Path("crops"), how).table.iloc[0].tolist()[1:3] for how in (None, "identity", "camera")}
    assert rows == {None: ["", ""], "identity": ["door", ""], "camera": ["", "door"]}
    write_image(Path("crops/loose.png"))
    with pytest.raises(InputError, match=r"loose\.png"):
        listed(Path("crops"), "camera")


@pytest.mark.parametrize(("pattern", "message"), [("(", "regular expression"), ("a", "one group"), ("(z)", "a.png")])
def test_a_bad_camera_pattern_is_refused(pattern, message):
    write_image(Path("crops/a.png"))
    with pytest.raises(InputError, match=message):
        listed(Path("crops"), camera_pattern=pattern)


def test_split_folders_are_never_taken_for_identities():
    for name in ("Train/anna/a.png", "query/ben/b.png"):
        write_image(Path("crops", name))
    table = listed(Path("crops"), "identity").table
    assert (table.identity.tolist(), table.split.tolist()) == (["anna", "ben"], ["train", "query"])
    write_image(Path("crops/val/cem/c.png"))
    assert listed(Path("crops"), "identity").table.equals(table)
