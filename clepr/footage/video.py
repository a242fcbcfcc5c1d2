"""Frames and their times from a video, with PyAV."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from clepr.common.errors import InputError
from clepr.common.progress import log, track
from clepr.footage.source import Corners, Frame

try:
    import av
except ImportError:
    raise InputError("Reading a video needs PyAV, which is clepr's `video` extra: pip install 'av>=19'") from None

HASHED_BYTES = 1024
SECONDS_OF_JITTER = 1  # timestamps that go back by more than this have started anew
ALIGNMENT = 64  # pixels; a region on this grid keeps the colour planes in step, and suits vector instructions


class Video:
    frame_names: Sequence[str] = ()

    def __init__(self, path: Path, fps: float | None) -> None:
        self.path, self.fps = path, fps
        digest, first = hashlib.sha256(), None
        self.length = 0
        # Headers can be wrong about the length. Counting packets decodes nothing, and so costs little.
        with self._packets() as packets:
            for packet in packets:
                if packet.size:
                    # Whole key frames and the ends of the others tell videos apart, in a fraction of the time.
                    digest.update(packet if packet.is_keyframe else memoryview(packet)[-HASHED_BYTES:])
                    self.length += 1
                if first is None:
                    first = next(iter(packet.decode()), None)
        if first is None:
            raise InputError(f"{path} holds no frame that can be decoded.")
        if first.time is not None and fps:
            raise InputError(f"{path} has timestamps of its own, which clepr follows. Leave out --fps.")
        self.has_times = first.time is not None or fps is not None
        self.seconds_a_tick = float(first.time_base or 0)
        self.fingerprint = digest.hexdigest()
        self.stored_size = first.height, first.width
        self.quarter_turns = round(first.rotation / 90)
        self.size = self.stored_size[::-1] if self.quarter_turns % 2 else self.stored_size

    @contextmanager
    def _packets(self, threads: str = "NONE") -> Iterator[Iterator[av.Packet]]:
        try:
            # An absolute path, because FFmpeg takes `12:00.mp4` for a protocol and an address.
            with av.open(str(self.path.absolute())) as container:
                # FFmpeg would play a text file as pictures of its text.
                if not container.streams.video or container.format.name == "tty":
                    raise InputError(f"{self.path} holds no video. Give the footage first, and then the tracks.")
                self.is_avi = container.format.name == "avi"
                stream = container.streams.video[0]
                stream.codec_context.thread_type = threads
                yield container.demux(stream)
        except av.FFmpegError as error:
            raise InputError(f"{self.path} is not a video, or is damaged: {error.strerror}.") from None

    def cut(self, boxes: Mapping[int, Sequence[Corners]]) -> Iterator[Frame]:
        last, number, damaged = max(boxes), 0, 0
        with self._packets(threads="AUTO") as packets:
            decoded = (frame for packet in packets for frame in packet.decode())
            for number, (frame, seconds) in enumerate(track(self._timed(decoded), "Cutting", last), 1):
                damaged += frame.is_corrupt
                if number in boxes:
                    yield Frame(number, seconds, self._images(frame, boxes[number]))
                if number == last:
                    break
        if number < last:
            raise InputError(f"{self.path} is damaged: only {number:,} of its {self.length:,} frames can be decoded.")
        if damaged:
            log.warning(f"{self.path} is damaged in {damaged:,} frames. Look through its crops.")

    def _timed(self, frames: Iterator[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, float | None]]:
        """Each frame with its seconds since the first."""
        origin, expected, tick = None, 0.0, self.seconds_a_tick
        for index, frame in enumerate(frames):
            if self.fps or not self.has_times:
                yield frame, index / self.fps if self.fps else None
                continue
            # AVI stores only the times of decoding, and FFmpeg's guesses at the times of showing come out of order.
            stamp, seconds = frame.dts if self.is_avi else frame.pts, expected
            if stamp is not None:
                # In recordings that were joined end to end, each part's timestamps may start anew.
                if origin is None or stamp * tick - origin < expected - SECONDS_OF_JITTER:
                    origin = stamp * tick - expected
                seconds = stamp * tick - origin
            expected = seconds + (frame.duration or 0) * tick
            yield frame, seconds

    def _images(self, frame: av.VideoFrame, boxes: Sequence[Corners]) -> list[np.ndarray]:
        height, width = self.stored_size
        frame = frame.reformat(width, height)  # does nothing, unless the camera changed its size on the way
        # Only the region around the boxes becomes RGB: a whole frame can take nearly as long as decoding it.
        stored = [self._as_stored(box) for box in boxes]
        lefts, tops, rights, bottoms = zip(*stored, strict=True)
        frame.crop_left, frame.crop_top = x, y = [min(starts) // ALIGNMENT * ALIGNMENT for starts in (lefts, tops)]
        frame.crop_right = max(width - math.ceil(max(rights) / ALIGNMENT) * ALIGNMENT, 0)
        frame.crop_bottom = max(height - math.ceil(max(bottoms) / ALIGNMENT) * ALIGNMENT, 0)
        frame.apply_cropping(unaligned=True)
        pixels = frame.to_ndarray(format="rgb24", threads=1)
        return [
            np.rot90(pixels[top - y : bottom - y, left - x : right - x], self.quarter_turns).copy()
            for left, top, right, bottom in stored
        ]

    def _as_stored(self, box: Corners) -> Corners:
        """Trackers see a rotated video upright. This is where their box lies before the rotation."""
        (left, top, right, bottom), (height, width) = box, self.size
        for _ in range(self.quarter_turns % 4):
            left, top, right, bottom, height, width = height - bottom, left, height - top, right, width, height
        return left, top, right, bottom
