"""`clepr crops` from start to end: check the input, choose the crops, cut them, and list them."""

import io
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock
from PIL import Image

from clepr.common.errors import InputError
from clepr.common.files import check_outside, check_writable
from clepr.common.progress import log
from clepr.common.threads import in_threads
from clepr.footage.addition import TABLE, Addition, Cutting
from clepr.footage.boxes import BoxesByFrame
from clepr.footage.choose import Crop, choose_crops
from clepr.footage.classes import select_tracks
from clepr.footage.frame_folder import FrameFolder
from clepr.footage.label_folder import read_label_folder
from clepr.footage.mot import read_mot
from clepr.footage.names import Names, camera_cell
from clepr.footage.source import Footage, Frame
from clepr.footage.table import Table
from clepr.footage.times import parse_start

JPEG_QUALITY = 95
FRAMES_AT_ONCE = 16


def cut_crops(
    footage_path: Path,
    tracks: Path,
    camera: str,
    out: Path,
    *,
    per_track: int,
    start: str | None = None,
    fps: float | None = None,
    classes: Sequence[str] = (),
) -> None:
    for path in (footage_path, tracks):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    check_writable(out / TABLE)
    check_outside(out / TABLE, [footage_path, tracks])
    camera, start_time = camera_cell(camera), None if start is None else parse_start(start)
    footage = _open_footage(footage_path, fps)
    if not footage.has_times:
        if start is not None:
            raise InputError(f"{footage_path} does not state its frame rate, so --start needs --fps too.")
        log.warning(f"{footage_path} does not state its frame rate, so its crops get no times. Give it with --fps.")

    output = read_label_folder(tracks, footage) if tracks.is_dir() else read_mot(tracks)
    with TemporaryDirectory() as scratch:
        boxes = BoxesByFrame(output, Path(scratch))
        chosen_classes, lengths = select_tracks(boxes, classes)
        _check_frames(boxes, footage)
        crops = choose_crops(boxes, chosen_classes, lengths, footage.size, per_track)

    names = Names(camera, footage.fingerprint)
    sets_times = start is not None or fps is not None
    cutting = Cutting(footage_path, names, crops, output.format, chosen_classes, bool(classes), start_time, sets_times)
    listed = Addition(out, cutting).listed  # whatever it refuses, it refuses before the long work
    (out / names.folder).mkdir(parents=True, exist_ok=True)
    try:
        seconds = _write_crops(footage, crops, names, out, listed)
        # The CSV comes last, so it never names a missing file. Another run may have added to it meanwhile.
        with FileLock(out / ".lock"):
            Addition(out, cutting).save(seconds)
    finally:
        _delete_unlisted(out, names)


def _open_footage(path: Path, fps: float | None) -> Footage:
    if fps is not None and not (math.isfinite(fps) and fps > 0):
        raise InputError("--fps must be above 0.")
    if path.is_dir():
        return FrameFolder(path, fps)
    from clepr.footage.video import Video  # only a video needs PyAV

    return Video(path, fps)


def _check_frames(boxes: BoxesByFrame, footage: Footage) -> None:
    lengths = f"{boxes.path} ends at frame {boxes.last_frame:,}, and {footage.path} has {footage.length:,} frames."
    if boxes.last_frame > footage.length:
        raise InputError(f"{lengths} These are the tracks of another video, or the footage is cut short.")
    if 2 * boxes.last_frame <= footage.length:
        log.warning(f"{lengths} Check that the tracker ran on this footage, and skipped no frames.")
    if boxes.counts_from_zero:
        log.warning(f"{boxes.path} has a frame 0, so its frames are counted from 0.")


def _write_crops(
    footage: Footage, crops: list[Crop], names: Names, out: Path, listed: set[str]
) -> dict[int, float | None]:
    """Returns the seconds of each frame that has a crop."""
    crops_in: dict[int, list[Crop]] = defaultdict(list)
    for crop in crops:
        crops_in[crop.frame].append(crop)

    def write(frames: list[Frame]) -> list[tuple[int, float | None]]:
        for frame in frames:
            for crop, image in zip(crops_in[frame.number], frame.images, strict=True):
                path = names.path(crop)
                # A listed file is not written again, or an interruption could leave it half written.
                if path not in listed or not (out / path).exists():
                    (out / path).write_bytes(_jpeg(image))
        return [(frame.number, frame.seconds) for frame in frames]

    # Other threads write while this one decodes. Handing them single frames would cost more than it saves.
    frames = footage.cut({number: [crop.corners for crop in own] for number, own in crops_in.items()})
    batches = iter(lambda: list(islice(frames, FRAMES_AT_ONCE)), [])
    return dict(chain.from_iterable(in_threads(write, batches)))


def _jpeg(image: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(image).save(content, "JPEG", quality=JPEG_QUALITY)
    return content.getvalue()


def _delete_unlisted(out: Path, names: Names) -> None:
    """Crops that were replaced, or that a failed run wrote. Other files are the user's."""
    table = Table(out / TABLE)
    listed = {table.get(row, "path").rpartition("/")[2] for row in table.rows if names.video in table.get(row, "path")}
    for file in (out / names.folder).iterdir():
        if file.name not in listed and names.is_own(f"{names.folder}/{file.name}"):
            file.unlink()
