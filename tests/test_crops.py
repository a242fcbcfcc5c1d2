"""`clepr crops`, on generated footage whose pixels say which frame and which place they come from."""

import csv
import shutil
import sys
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from clepr.cli import app
from clepr.footage import boxes as boxes_module
from clepr.footage import choose, cut
from clepr.footage.mot import read_mot
from tests.helpers import clepr, refusal

HEIGHT, WIDTH, LENGTH = 96, 160, 24
TWO_TRACKS = [(frame, track, left, 20, 16, 40) for frame in range(1, 25) for track, left in ((1, 10), (2, 101))]


def picture(number, shift=0):
    """Red is the column, green is twice the row, and blue is eight times the frame."""
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    return np.stack([columns, 2 * rows, np.full_like(rows, 8 * number + shift)], 2).astype(np.uint8)


def write_video(path="a.mp4", shift=0, milliseconds=range(0, 100 * LENGTH, 100), degrees=0, codec="libx264"):
    Path(path).parent.mkdir(exist_ok=True)
    pictures = [np.rot90(picture(number, shift), -degrees // 90).copy() for number in range(1, LENGTH + 1)]
    with av.open(str(Path(path).absolute()), "w") as container:
        options = {"crf": "6", "preset": "veryfast"} if codec == "libx264" else {}
        stream = container.add_stream(codec, 10, options, height=pictures[0].shape[0], width=pictures[0].shape[1])
        stream.codec_context.time_base = Fraction(1, 1000)
        if degrees:
            stream.set_display_rotation(degrees)
        for pixels, stamp in zip(pictures, milliseconds, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_frames(folder):
    Path(folder).mkdir(parents=True)
    for number in range(1, LENGTH + 1):
        Image.fromarray(picture(number)).save(f"{folder}/f{number}.bmp")
    return folder


def write_mot(rows=TWO_TRACKS, path="tracks.txt"):
    Path(path).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def write_labels(name, line, rows=TWO_TRACKS):
    Path("labels").mkdir(exist_ok=True)
    for frame, *box in rows:
        with open(f"labels/{name(frame)}.txt", "a") as file:
            print(line(*box), file=file)
    return "labels"


def ultralytics(track, left, top, width, height, between=""):
    shares = np.array([left + width / 2, top + height / 2, width, height]) / [WIDTH, HEIGHT, WIDTH, HEIGHT]
    return f"0 {' '.join(f'{share:g}' for share in shares)} {between}{track}"


def deepstream(track, left, top, width, height):
    return f"road user {track + 2**63} 0.0 0 0.0 {left:f} {top:f} {left + width:f} {top + height:f} {'0.0 ' * 7}-0.1"


def arguments(footage="a.mp4", tracks="tracks.txt", *options, camera="door"):
    return ["crops", str(footage), str(tracks), f"--camera={camera}", "--out=out", "--per-track=8", *map(str, options)]


def crops(*given, **named):
    """Runs the command, and returns what it said."""
    result = CliRunner().invoke(app, arguments(*given, **named), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stderr


def table(delimiter=","):
    with open("out/crops.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def column(name):
    return [row[name] for row in table()]


def seen():
    """The frame, left, top, width and height of each crop, read from its pixels."""
    found = []
    for path in column("path"):
        pixels = np.asarray(Image.open(f"out/{path}"))
        (red, green, blue), (height, width, _) = pixels.mean((0, 1)), pixels.shape
        found.append((round(blue / 8), red - (width - 1) / 2, green / 2 - (height - 1) / 2, width, height))
        assert pixels[0, 0, 0] < pixels[0, -1, 0] and pixels[0, 0, 1] < pixels[-1, 0, 1]  # upright
    return found


def assert_two_tracks():
    expected = [(frame, left, 20, 16, 40) for left in (10, 101) for frame in range(2, 25, 3)]
    assert [box[0] for box in seen()] == [box[0] for box in expected]
    np.testing.assert_allclose(seen(), expected, atol=2.5)
    assert len(set(column("track"))) == 2


def files():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.suffix in (".jpg", ".csv")}


@pytest.fixture(autouse=True)
def footage(own_folder):
    write_video()
    write_mot()


def test_a_video_becomes_crops_and_a_csv_that_clepr_reads():
    assert "16 crops of 2 tracks" in crops()
    assert_two_tracks()
    assert list(table()[0]) == ["path", "camera", "track", "time"]
    assert column("time") == 2 * ["0.100", "0.400", "0.700", "1.000", "1.300", "1.600", "1.900", "2.200"]
    assert '"images": 16' in clepr("inspect", "out/crops.csv", "--json")


def test_a_track_keeps_six_crops_by_default():
    clepr("crops", "a.mp4", "tracks.txt", "--camera", "door", "--out", "out")
    assert len(table()) == 12


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotated_video_is_cut_upright(degrees):
    crops(write_video(degrees=degrees))
    assert_two_tracks()


def test_times_follow_uneven_timestamps_from_the_start():
    video = write_video("12:00.mkv", milliseconds=[5000 + 10 * index**2 for index in range(LENGTH)])
    crops(video, "tracks.txt", "--start", "2026-03-01 23:59:59+01:00", "--per-track", 2)
    times = {6: "01T23:59:59.250", 7: "01T23:59:59.360", 18: "02T00:00:01.890", 19: "02T00:00:02.240"}
    assert column("time") == [f"2026-03-{times[box[0]]}+01:00" for box in seen()]


def test_timestamps_that_start_anew_do_not_overlap():
    Path("joined.ts").write_bytes(2 * Path(write_video("part.ts")).read_bytes())
    crops("joined.ts", write_mot([(frame, frame, 10, 20, 16, 40) for frame in (24, 35)]))
    assert list(map(float, column("time"))) == pytest.approx([2.3, 3.4], abs=0.11)


def test_an_avi_with_reordered_frames_has_its_times_in_order():
    crops(write_video("a.avi"), "tracks.txt", "--per-track", 24)
    assert column("time")[:22] == [f"{index / 10:.3f}" for index in range(22)]


def test_a_stream_with_no_timestamps_takes_a_rate():
    assert "--fps" in crops(write_video("a.h264"))
    assert set(column("time")) == {""}
    crops("a.h264", "tracks.txt", "--fps", 2)
    assert column("time")[:2] == ["0.500", "2.000"]


def test_a_folder_of_frames_is_in_natural_order_and_needs_no_pyav(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.delitem(sys.modules, "clepr.footage.video", raising=False)
    assert "`video` extra" in refusal(*arguments())
    write_frames("sequence/img1")
    assert "needs --fps" in refusal(*arguments("sequence", "tracks.txt", "--start", 5))
    Path("sequence/seqinfo.ini").write_text("[Sequence]\nframeRate=4\n")
    for folder, options, first in (("sequence", [], "0.250"), ("sequence/img1", ["--fps", 2], "0.500")):
        crops(folder, "tracks.txt", *options)
        assert_two_tracks()
        assert column("time")[0] == first


@pytest.mark.parametrize(
    ("name", "line"),
    [
        (lambda frame: f"a_{frame}", ultralytics),
        (lambda frame: f"a_{frame}", lambda *box: ultralytics(*box, between="0.87 ")),
        (lambda frame: f"00_001_{frame - 1:06d}", deepstream),
    ],
)
def test_label_folders_give_the_same_crops(name, line):
    crops("a.mp4", write_labels(name, line))
    assert_two_tracks()


def test_ultralytics_labels_are_matched_to_their_footage():
    write_labels(lambda frame: f"a_{frame}", ultralytics)
    write_labels(lambda frame: f"a_1_{frame}", ultralytics, [(1, 9, 50, 50, 10, 10)])
    crops("a.mp4", "labels")
    assert_two_tracks()
    assert "several videos" in refusal(*arguments(shutil.copy("a.mp4", "b.mp4"), "labels"))
    for folder in ("out", "labels"):
        shutil.rmtree(folder)
    crops(write_frames("frames"), write_labels(lambda frame: f"f{frame}", ultralytics))
    assert_two_tracks()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "frame,id,bb_left,bb_top,bb_width,bb_height\n" + text,
        lambda text: text.replace(",", ";").replace("\n", ",0;;\n"),
        lambda text: text.replace(",", " "),
        lambda text: text.replace("\n", ",1,-4.15,-7.35,0\n"),  # MOT15's positions are no classes
        lambda text: 2 * text,
        lambda text: text + "3,-1,10,20,16,41\n",
        lambda text: "".join(f"{frame - 1},{str(rest)[1:-1]}\n" for frame, *rest in reversed(TWO_TRACKS)),
    ],
)
def test_other_spellings_of_mot_text(change):
    Path("tracks.txt").write_text(change(Path("tracks.txt").read_text()), "utf-8", newline="")
    crops()
    assert_two_tracks()


def test_large_and_unhidden_frames_are_chosen():
    # Track 1 is larger in frame 4, and hidden from frame 13 on by a box that the ground truth says to ignore.
    rows = [(frame, 1, 10, 20, *((24, 50) if frame == 4 else (16, 40)), 1, 1, 1) for frame in range(1, 25)]
    rows += [(frame, 2, 8, 25, 30, 50, 0, 7, 1) for frame in range(13, 25)]
    crops("a.mp4", write_mot(rows))
    assert [box[0] for box in seen()] == [2, 4, 8, 11]


def test_every_track_keeps_a_crop_inside_the_frame():
    hidden, clipped, outside = (3, 3, 12, 22, 10, 20), (5, 4, 150, -10, 30, 40), (6, 5, 170, 0, 10, 10)
    assert "1 tracks never enter" in crops("a.mp4", write_mot([*TWO_TRACKS, hidden, clipped, outside]))
    np.testing.assert_allclose(seen()[-2:], [(3, 12, 22, 10, 20), (5, 150, 0, 10, 30)], atol=2.5)


def test_hidden_shares_match_a_plain_loop():
    rng = np.random.default_rng(0)
    starts, frames = rng.integers(0, 40, (60, 2)), np.sort(rng.integers(0, 6, 60))
    corners = np.hstack([starts, starts + rng.integers(1, 30, (60, 2))])
    masks = np.zeros((60, 70, 70), bool)
    for mask, (left, top, right, bottom) in zip(masks, corners, strict=True):
        mask[top:bottom, left:right] = True
    expected, areas = np.zeros(60), masks.sum((1, 2))
    for one, other in np.argwhere((frames[:, None] == frames) & ~np.eye(60, dtype=bool)):
        in_front = corners[other, 3] >= corners[one, 3]
        weight = 1 / areas[one] if in_front else choose.BEHIND / max(areas[one], areas[other])
        expected[one] += weight * (masks[one] & masks[other]).sum()
    np.testing.assert_allclose(choose._hidden(corners.astype(float), frames, np.arange(60)), expected)


def test_working_in_parts_changes_nothing(monkeypatch):
    monkeypatch.setattr(boxes_module, "FRAMES_A_FILE", 2)
    monkeypatch.setattr(boxes_module, "BOXES_AT_ONCE", 5)
    crops("a.mp4", write_mot(sorted(TWO_TRACKS, key=lambda row: row[1])))
    assert_two_tracks()


def test_longer_tracks_take_no_more_memory():
    peaks = []
    for length in (5000, 20_000):
        tracks = write_mot((frame, track, 30 * track, 5, 9, 20) for track in (1, 2) for frame in range(1, length + 1))
        Path(str(length)).mkdir()
        tracemalloc.start()
        boxes = boxes_module.BoxesByFrame(read_mot(Path(tracks)), Path(str(length)))
        assert len(choose.choose_crops(boxes, {""}, {1: length, 2: length}, (HEIGHT, WIDTH), 8)) == 16
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_classes_are_pooled_only_when_asked():
    # In frame 1, the detector takes the car for a person.
    write_mot([(*row, 0.9, 0 if row[1] == 1 or row[0] == 1 else 2, -1) for row in TWO_TRACKS])
    assert "2: 1 tracks" in refusal(*arguments())
    assert "no track of class person" in refusal(*arguments("a.mp4", "tracks.txt", "--class", "person"))
    crops("a.mp4", "tracks.txt", "--class", 0)
    assert {track[-2:] for track in column("track")} == {"-1"}
    cars = write_mot([(*row, 0.9, 2, -1) for row in TWO_TRACKS], "cars.txt")
    assert "holds class 0" in refusal(*arguments(write_video("b.mp4", shift=1), cars))
    crops("a.mp4", "tracks.txt", "--class", 0, "--class", 2)
    assert_two_tracks()


def test_the_same_video_adds_nothing_whatever_its_name():
    crops("a.mp4", "tracks.txt", "--start", 60)
    before = files()
    assert "(0 new)" in crops(shutil.copy("a.mp4", "renamed.mp4"))
    assert files() == before


def test_a_second_video_of_one_name_has_its_own_tracks_and_no_invented_times():
    crops()
    second = write_video("later/a.mp4", shift=1)
    assert "give --start" in crops(second)
    assert len(set(column("path"))) == 32 and len(set(column("track"))) == 4
    assert all(column("time")[:16]) and not any(column("time")[16:])
    assert "are seconds, not dates" in refusal(*arguments(second, "tracks.txt", "--start", "2026-03-01T08:00"))
    assert "overlaps" in crops(second, "tracks.txt", "--start", 1)
    assert "overlaps" not in crops(second, "tracks.txt", "--start", 600)
    crops()
    assert "under another camera" in crops(camera="yard")
    assert column("time")[::16] == ["0.100", "600.100", "0.100"]


def test_seconds_are_not_put_beside_dates():
    crops("a.mp4", "tracks.txt", "--start", "2026-03-01")
    crops(camera="yard")
    assert column("time")[::16] == ["2026-03-01T00:00:00.100", ""]


def test_the_users_rows_and_columns_survive():
    crops()
    rows = [row | {"identity": "Zoë; 007", "track": "joined"} for row in table()] + [{"path": "../mine.jpg"}]
    with open("out/crops.csv", "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, ["identity", "path", "camera", "track", "time"], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    crops()
    crops(camera="yard")
    assert table(";")[:17] == [dict.fromkeys(rows[0], "") | row for row in rows]
    assert len(table(";")) == 33
    assert "cells of yours" in refusal(*arguments("a.mp4", "tracks.txt", "--per-track", 1))


def test_other_tracks_replace_a_videos_crops():
    crops()
    own = Path("out", column("path")[0]).with_name("mine.jpg")
    own.touch()
    assert "16 removed" in crops("a.mp4", write_mot([(20, 1, 50, 30, 20, 20)]))
    assert set(Path("out").rglob("*.jpg")) == {Path("out", *column("path")), own}


def test_an_interrupted_run_loses_nothing(monkeypatch):
    crops("a.mp4", "tracks.txt", "--per-track", 1)
    before, allowed, encode = files(), [1, 2, 3], cut._jpeg

    def interrupt(image):
        if not allowed:
            raise KeyboardInterrupt
        allowed.pop()
        return encode(image)

    with monkeypatch.context() as patch:
        patch.setattr(cut, "_jpeg", interrupt)
        assert CliRunner().invoke(app, arguments()).exit_code == 130
    assert files() == before
    crops()
    assert_two_tracks()


def test_a_run_that_ends_meanwhile_is_kept(monkeypatch):
    write_crops = cut._write_crops

    def with_another_run(*given):
        monkeypatch.setattr(cut, "_write_crops", write_crops)
        cut.cut_crops(Path(write_video("b.mp4", shift=1)), Path("tracks.txt"), "door", Path("out"), per_track=8)
        return write_crops(*given)

    monkeypatch.setattr(cut, "_write_crops", with_another_run)
    crops()
    assert column("time")[::16] == ["0.100", ""]


def test_camera_names_stay_text():
    for camera in ("../a/b", "..:a:b", "=1+1", 'Süd, "Tor"', "007"):
        crops("a.mp4", "tracks.txt", "--per-track", 1, camera=camera)
    assert column("camera")[::2] == ["../a/b", "..:a:b", "'=1+1", 'Süd, "Tor"', "007"]
    assert {f"out/{path}" for path in column("path")} == {path.as_posix() for path in Path().glob("out/*/*/*.jpg")}
    assert len(set(column("path"))) == 10
    assert "is empty" in refusal(*arguments(camera=" "))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,-1,10,20,16,40,0.9", "detector's output"),
        ("", "no boxes"),
        ("25,1,10,20,16,40", "ends at frame 25, and a.mp4 has 24 frames"),
        ("24,1,900,500,60,140", "cover no pixel of the 160×96 frame"),
        ("1,1,10,20,16,40\n\n2,1,10,2", "line 3"),
        ("1,1,10,nan,16,40", "line 1"),
        ("frame,id,x1,y1,x2,y2\n1,1,10,20,26,60", "line 1"),
        ("1,1,10,20,16,40\n1,1,90,20,16,40", "two places in frame 1"),
        ("1,1,10,20,16,40,0", "column 7"),
    ],
)
def test_bad_tracks_are_refused_before_any_work(text, message):
    Path("tracks.txt").write_text(text)
    assert message in refusal(*arguments())
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.5 0.5 0.1 0.2", "detector's output"),
        ("0 0.5 0.5 0.1 0.2 0.87", "detector's output"),
        (f"car 0.0 0 0.0 1 2 30 40 {'0.0 ' * 8}", "detector's output"),
        ("0 0.1 0.1 0.2 0.1 0.2 0.3 0.1 0.3 7", "detection model"),
    ],
)
def test_bad_labels_are_refused(line, message):
    assert message in refusal(*arguments("a.mp4", write_labels(lambda frame: "a_1", lambda: line, [(1,)])))


def test_bad_footage_and_options_are_refused():
    Path("cut.mp4").write_bytes(Path("a.mp4").read_bytes()[:1500])
    whole = Path(write_video("whole.avi", codec="mpeg4")).read_bytes()
    Path("cut.avi").write_bytes(whole[: whole.rindex(b"idx1") - 1000])
    Path(write_frames("frames"), "f5.bmp").write_bytes(b"BM")
    for given, message in [
        (["cut.mp4"], "damaged"),
        (["cut.avi"], "cut short"),
        (["frames"], "f5.bmp"),
        (["none.mp4"], "does not exist"),
        (["tracks.txt", "a.mp4"], "video"),
        (["a.mp4", "a.mp4"], "not UTF-8"),
        (["a.mp4", "tracks.txt", "--fps", 25], "timestamps of its own"),
        (["frames", "tracks.txt", "--fps", 0], "above 0"),
        (["a.mp4", "tracks.txt", "--start", "01/02/2026"], "ISO 8601"),
    ]:
        assert message in refusal(*arguments(*given))
    assert not files()
