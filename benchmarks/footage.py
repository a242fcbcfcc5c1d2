"""`clepr crops` against PyAV's bare decoding, on generated video or on your own.

python -m benchmarks.footage VIDEO TRACKS
"""

import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
import typer

from benchmarks.measure import Measured
from clepr.cli.footage import PER_TRACK
from clepr.common.command import keep_freed_memory
from clepr.footage.cut import cut_crops

RATE, CLIP_FRAMES = 25, 50
AT_ONCE, TRACK_FRAMES = 10, 125  # a busy scene: ten people in view, each for five seconds


def write_scene(
    folder: Path, frames: int, height: int, width: int, track_frames: int = TRACK_FRAMES
) -> tuple[Path, Path]:
    """H.264 of a drifting texture, at a surveillance camera's bit rate. One clip is repeated, to save encoding."""
    rng = np.random.default_rng(0)
    texture = rng.integers(0, 256, (height // 8, width // 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    with av.open(folder / "clip.h264", "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast", "bf": "0"}, width=width, height=height)
        stream.codec_context.bit_rate = 2 * height * width
        for index in range(CLIP_FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(texture, index, 1), "rgb24")))
        container.mux(stream.encode())
    (folder / "video.h264").write_bytes((folder / "clip.h264").read_bytes() * (frames // CLIP_FRAMES))
    with (folder / "tracks.txt").open("w") as file:
        for frame in range(frames):
            for lane in range(AT_ONCE):
                lap, step = divmod(frame + lane * track_frames // AT_ONCE, track_frames)
                left, top = 0.9 * width * step / track_frames, 0.08 * height * lane
                file.write(f"{frame + 1},{lap * AT_ONCE + lane},{left:.1f},{top:.1f},{height / 12},{height / 5},1\n")
    return folder / "video.h264", folder / "tracks.txt"


def _cut(video: Path, tracks: Path, fps: float | None, scratch: str) -> None:
    cut_crops(video, tracks, "door", Path(tempfile.mkdtemp(dir=scratch)), per_track=PER_TRACK, fps=fps)


def _decode(video: Path) -> None:
    with av.open(video) as container:
        for _ in container.decode(video=0):
            pass


def _clocks(work: Callable[[], None]) -> tuple[float, float]:
    wall, processor = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - processor


def against_decoding(name: str, video: Path, tracks: Path, fps: float | None = None, repeats: int = 3) -> Measured:
    """The two take turns, so that other load on the machine falls on both."""
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        decode, cut_all = partial(_decode, video), partial(_cut, video, tracks, fps, scratch)
        runs = [(*_clocks(decode), *_clocks(cut_all)) for _ in range(repeats)]
    bare, bare_processor, cut, cut_processor = map(statistics.median, zip(*runs, strict=True))
    note = (
        f"bare decoding: {bare:.3g} s, so {bare / cut:.0%} of its rate; "
        f"in CPU time: {cut_processor:.3g} s against {bare_processor:.3g} s, {bare_processor / cut_processor:.0%}"
    )
    return Measured(f"crops, {name}", cut, note)


def cutting(frames: int, height: int, width: int) -> Iterator[Measured]:
    with tempfile.TemporaryDirectory() as folder:
        scene = write_scene(Path(folder), frames, height, width)
        yield against_decoding(f"{frames:,} frames of {width}×{height}", *scene, fps=RATE)


def memory() -> Iterator[Measured]:
    """What Python and NumPy hold. Tracing slows the run, and does not see the decoder's own few frames."""
    # Ten times the video with as many tracks, and then with ten times the tracks.
    for frames, track_frames in ((2000, TRACK_FRAMES), (20_000, 10 * TRACK_FRAMES), (20_000, TRACK_FRAMES)):
        with tempfile.TemporaryDirectory() as folder:
            scene = write_scene(Path(folder), frames, 96, 128, track_frames)
            tracemalloc.start()
            seconds, _ = _clocks(partial(_cut, *scene, RATE, folder))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        name = f"crops' memory, {frames:,} frames, {frames * AT_ONCE // track_frames + AT_ONCE - 1:,} tracks"
        yield Measured(name, seconds, f"{peak / 1e6:.1f} MB")


def main(video: Path, tracks: Path) -> None:
    row = against_decoding(video.name, video, tracks, repeats=9)
    print(f"{row.name}: {row.seconds:.3g} s; {row.note}")


if __name__ == "__main__":
    typer.run(main)
