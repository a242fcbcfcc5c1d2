"""Sets as people lay them out: each is read as what it is, or refused with the cause."""

import csv
import json
import random
import re
import shlex
import shutil
from pathlib import Path

import pytest

from clepr.common.errors import InputError
from clepr.data import benchmarks
from clepr.data.manifest import build_manifest
from clepr.data.times import parse_time
from clepr.settings.params import read_params
from tests.helpers import clepr, listed, refusal, write_image
from tests.layouts import market

KNOWN = ["identity", "camera", "track", "time", "split"]


def touch(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(path))


def random_set(rng):
    cameras = rng.sample(["door", "yard", "Tür 2", "gate-b", "lift"], rng.randint(2, 4))
    people = rng.sample(["anna", "ben", "007", "7", "émile", "o'neil", "x y"], rng.randint(4, 7))
    return [
        {
            "name": f"{number}.jpg",
            "identity": person,
            "camera": camera,
            "track": str(number),
            "time": f"2024-05-0{rng.randint(1, 3)}T10-00-{number % 60:02d}",
            "split": "train" if people.index(person) < 2 else ("query", "gallery")[shot],
        }
        for number, (person, camera, shot) in enumerate((p, c, s) for p in people for c in cameras for s in (0, 1))
    ]


# The path of each image, the option, and the columns that it must give. With none, it must refuse.
SHAPES = [
    ("{name}", {}, []),
    ("{camera}/{identity}/{name}", {}, []),
    ("{camera}/{name}", {"folders": "camera"}, ["camera"]),
    ("unzipped/runs/{camera}/crops/person/{track}/{name}", {"folders": "camera"}, ["camera"]),
    ("{time:.10}/{camera}/{name}", {"folders": "camera"}, ["camera"]),
    ("{camera}/{time:.10}/{name}", {"folders": "camera"}, ["camera"]),
    ("{identity}/{name}", {"folders": "identity"}, ["identity"]),
    ("{split}/{name}", {}, ["split"]),
    ("wrapped/{split}/{camera}/{name}", {"folders": "camera"}, ["camera", "split"]),
    ("{split}/{identity}/{name}", {"folders": "identity"}, ["identity", "split"]),
    ("{camera}/{split}/{name}", {"folders": "camera"}, ["camera", "split"]),
    ("{camera}/{identity}/{name}", {"folders": "identity"}, None),
    ("{identity}/{camera}/{name}", {"folders": "camera"}, None),
    (
        "{split}/{camera}/{track}/{identity}_{time}_{name}",
        {"pattern": r"(?P<camera>[^/]+)/(?P<track>\d+)/(?P<identity>[^_]+)_(?P<time>[^_]+)_"},
        KNOWN,
    ),
]


def by_name(table):
    return {re.search(r"\d+\.jpg$", row.pop("path"))[0]: row for row in table.to_dict("records")}


def expected(images, columns):
    return {image["name"]: {key: image[key] if key in columns else "" for key in KNOWN} for image in images}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("shape", "options", "columns"), SHAPES, ids=[f"{each[0]} {each[2]}" for each in SHAPES])
def test_each_folder_shape_gives_the_set_or_the_pattern_that_does(shape, options, columns, seed):
    images = random_set(random.Random(seed))
    touch(*(f"set/{shape.format(**image)}" for image in images))
    if columns is not None:
        assert by_name(listed("set", **options).table) == expected(images, columns)
        return
    with pytest.raises(InputError, match="Several levels") as error:
        listed("set", **options)
    patterns = [shlex.split(rest)[0] for rest in re.findall("--pattern (.*)", str(error.value))]
    tables = [by_name(listed("set", pattern=pattern).table) for pattern in patterns]
    assert len(tables) == 2
    assert expected(images, [options["folders"]]) in tables


@pytest.mark.parametrize("seed", range(40))
def test_each_csv_form_gives_the_set_or_the_line_that_is_wrong(seed):
    rng = random.Random(seed)
    images = random_set(rng)
    touch(*(f"set/{image['name']}" for image in images))
    columns = rng.sample(["path", *KNOWN, "note"], 7)
    rows = [[(image | {"path": f"set/{image['name']}", "note": "a\nb"})[key] for key in columns] for image in images]
    rng.shuffle(rows)
    form = {"delimiter": rng.choice(",;\t"), "quoting": rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])}
    with open("set.csv", "w", encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16"]), newline="") as file:
        title = [["Path", "/mnt/export"], []] * rng.randint(0, 1)
        csv.writer(file, lineterminator=rng.choice(["\n", "\r\n"]), **form).writerows([*title, columns, *rows])
    assert by_name(listed("set.csv").table) == expected(images, KNOWN)

    lines = [",".join(cell.replace("\n", " ") for cell in row) for row in [columns, *rows]]
    first, column = rng.choice([1, 5, len(lines) - 3, len(lines) - 1]), rng.randrange(len(columns))
    for line in {first, min(first + rng.randrange(3), len(lines) - 1)}:  # one stray quote, or two that pair up
        cells = lines[line].split(",")
        cells[column] = f'"{cells[column]}'
        lines[line] = ",".join(cells)
    Path("set.csv").write_text("\n".join(lines), "utf-8")
    with pytest.raises(InputError, match=f"line {first + 1}: a quote"):
        listed("set.csv")


def test_inspect_says_what_it_took_each_level_to_be():
    touch(*(f"set/2024-05-0{day}/{camera}/{day}.jpg" for day in (1, 2) for camera in ("door", "yard")))
    said = clepr("inspect", "set", "--folders", "camera", "--no-decode")
    assert "level 1 (2024-05-01, 2024-05-02) are given no meaning. They look like dates." in said
    assert "level 2 (door, yard) are taken as 2 cameras." in said


def test_a_detectors_classes_are_never_pooled_in_silence():
    touch(*(f"set/{camera}/crops/{kind}/1.jpg" for camera in ("door", "yard") for kind in ("person", "car")))
    assert "(car, person) look like a detector's classes" in listed("set").warnings[0]
    with pytest.raises(InputError, match="must not be pooled") as error:
        listed("set", "camera")
    table = listed("set", pattern=shlex.split(str(error.value).rpartition("--pattern ")[2])[0]).table
    assert table[["path", "camera"]].to_numpy().tolist() == [[f"{c}/crops/person/1.jpg", c] for c in ("door", "yard")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "(door)"}, "needs a named group"),
        ({"pattern": "(?P<cam>door)"}, "Did you mean `camera`"),
        ({"pattern": "(?P<camera>door)"}, "misses 1 of 2 images: yard/b.jpg"),
        ({"pattern": r"(?P<time>\w)\.jpg"}, "neither ISO 8601"),
        ({"pattern": r"(?P<camera>\w+)/", "folders": "camera"}, "Two options give the camera"),
    ],
)
def test_a_bad_pattern_is_refused(options, message):
    touch("set/door/a.jpg", "set/yard/b.jpg")
    with pytest.raises(InputError, match=message):
        listed("set", **options)


def test_what_lies_beside_split_folders_is_left_out_and_named():
    names = [f"{who:04d}/{who:04d}_c{camera}s1_1_0.jpg" for who in (1, 2) for camera in (1, 2)]
    touch(*(f"set/{top}/{name}" for top in ("train", "query", "gallery", "val", "train_all") for name in names))
    touch("set/gallery/-1/-1_c1s1_1_0.jpg")
    found = listed("set", "identity")
    assert found.table.split.value_counts().to_dict() == dict.fromkeys(("train", "query", "gallery"), 4)
    assert set(found.table.camera) == {"1", "2"}
    assert "train_all, val" in found.warnings[0]


@pytest.mark.parametrize("stray", ["old/image_train/0001_c1.jpg", "test/a.jpg", "gallery/a.jpg", "old/train/a.jpg"])
def test_a_stray_split_folder_does_not_hide_the_set(stray):
    touch(*(f"set/door/{number}.jpg" for number in range(4)), f"set/{stray}")
    assert listed("set").table.split.tolist() == [""] * 5


@pytest.mark.parametrize(
    ("images", "splits"),
    [
        ({"train": 2, "test": 1, "unlabelled": 9}, {"": 12}),
        ({"train": 9, "platform": 2, "gate": 2}, {"": 13}),
        ({"train": 2, "val": 9}, {"train": 2}),
        ({"train": 2, "test/query": 3, "test/gallery": 4}, {"train": 2, "query": 3, "gallery": 4}),
        (
            {"m/bounding_box_train": 1, "m/query": 1, "m/image_test": 1, "other": 9},
            {"train": 1, "query": 1, "gallery": 1},
        ),
    ],
)
def test_folders_are_splits_only_where_they_divide_the_set(images, splits):
    touch(*(f"set/{folder}/{number}.jpg" for folder, count in images.items() for number in range(count)))
    assert listed("set").table.split.value_counts().to_dict() == splits


def test_a_date_in_a_name_is_no_identity_and_two_sets_are_not_merged():
    touch(*(f"dated/{split}/20240501_c1_0.jpg" for split in ("train", "query", "gallery")))
    assert set(listed("dated").table.identity) == {""}
    touch(*(f"two/{site}/{split}/0001_c1_0.jpg" for site in "ab" for split in ("train", "test")))
    with pytest.raises(InputError, match="several data sets"):
        listed("two")


@pytest.mark.parametrize(("upper", "lower"), [(["anna", "ben", "cy"], "1234"), (["north", "south"], ["cam1", "cam2"])])
def test_cameras_are_not_guessed_between_two_levels(upper, lower):
    touch(*(f"set/{above}/{below}/a.jpg" for above in upper for below in lower))
    with pytest.raises(InputError, match="Several levels"):
        listed("set", "camera")


def test_a_test_split_is_divided_and_never_trained_on():
    touch(*(f"set/{'test' if who else 'train'}/p{who}/{shot}.jpg" for who in range(3) for shot in range(3)))
    counts = build_manifest(listed("set", "identity")).groupby("split").size().to_dict()
    assert counts == {"train": 3, "query": 2, "gallery": 4}
    assert build_manifest(listed("set")).groupby("split").size().to_dict() == {"train": 3, "gallery": 6}


def test_links_count_once_and_those_that_lead_nowhere_are_named(tmp_path):
    touch("set/door/a.jpg", "set/yard/b.jpg", "set/c.heic", "beside/d.jpg")
    for name, target in (("a_link", "yard"), ("gate", "/unmounted"), ("up", ".."), ("source.mp4", "gone.mp4")):
        Path("set", name).symlink_to(target)
    found = listed("set", "camera")
    assert found.table.camera.tolist() == ["door", "yard"]
    assert [warning.rpartition(": ")[2] for warning in found.warnings] == [
        "c.heic.",
        "gate, source.mp4.",
        "a_link/, up/.",
    ]


def test_own_crops_in_a_benchmarks_folders_are_the_users_own():
    market(Path("Market1501"))
    about = json.loads(clepr("inspect", "Market1501", "--json"))
    assert (about["benchmark"], about["published"], about["differences"], about["timed_images"]) == (None, None, [], 0)
    clepr("init", "site", "--target", "Market1501")
    assert read_params(Path("site/params.yaml")).target == "own_market1501"
    assert "no benchmark" in refusal("init", "study", "--data", ".")


def test_a_copy_within_a_tenth_is_the_benchmark_with_its_times(monkeypatch):
    monkeypatch.setitem(
        benchmarks.BENCHMARKS, "Market1501", benchmarks.Benchmark("market", "", benchmarks._images(50, 8, 16))
    )
    root = market(Path("renamed"))
    write_image(root / "bounding_box_train" / "0001_c1s2_000050_00.jpg")
    assert "49 (published: 50)" in clepr("inspect", root)
    times = listed(root).table.set_index("path").time
    assert times["bounding_box_train/0001_c1s1_000002_00.jpg"] == "0.08"
    assert times["bounding_box_train/0001_c1s2_000050_00.jpg"] == "2.08"
    for path in sorted((root / "bounding_box_train").iterdir())[:5]:
        path.unlink()
    assert listed(root).benchmark is None


def test_placeholders_are_no_identity_and_a_camera_has_one_spelling():
    marks = ["-1", "unknown", "#N/A", "NA", "Unknown", "nan"]
    touch(*(f"{number}.jpg" for number in range(7)))
    rows = [f"{number}.jpg,{mark},{'Door' if number else 'door'}" for number, mark in enumerate([*marks, "anna"])]
    Path("set.csv").write_text("\n".join(["path,identity,camera", *rows]))
    found = listed("set.csv")
    assert found.table.identity.tolist() == [""] * 6 + ["anna"]
    assert set(found.table.camera) == {"door"}
    assert "`unknown`" in found.warnings[0]
    assert "door, Door" in found.warnings[1]
    Path("set.csv").write_text("path,identity\n0.jpg,Anna\n1.jpg,anna\n")
    with pytest.raises(InputError, match="Anna, anna differ only in case"):
        listed("set.csv")


@pytest.mark.parametrize(
    "text", ["2024-05-01T13:05:59", "2024-05-01 15:05:59+02:00", "20240501_130559", "20240501130559", "1714568759.0"]
)
def test_each_way_to_write_a_time_gives_its_seconds(text):
    assert parse_time(text)[0] == 1714568759


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024 10:00", "1"], "line 2: the time '01/02/2024 10:00' is neither"),
        (["1", "1714568759000"], "line 3.*milliseconds"),
        (["2024-05-01T13:05:59Z", "2024-05-01T13:05:59"], "mix dates with a time zone"),
    ],
)
def test_an_ambiguous_time_is_refused(times, message):
    touch("a.jpg", "b.jpg")
    Path("set.csv").write_text(f"path,time\na.jpg,{times[0]}\nb.jpg,{times[1]}\n")
    with pytest.raises(InputError, match=message):
        listed("set.csv")


@pytest.mark.parametrize(
    ("name", "advice"), [("set.zip", "Unpack it"), ("set.xlsx", "as CSV"), ("a.mp4", "clepr crops")]
)
def test_a_packed_file_gets_the_step_that_comes_first(name, advice):
    touch("set/a.jpg")
    shutil.move(shutil.make_archive("packed", "zip", "set"), name)
    assert advice in refusal("inspect", name)
