"""Choose each track's frames from the boxes alone, before any frame is decoded.

A track is divided into equal stretches, and each stretch gives its best box: large, whole and not hidden.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from clepr.common.errors import InputError
from clepr.common.progress import log
from clepr.footage.boxes import BOX, BoxesByFrame
from clepr.footage.source import Corners

MOST_OUTSIDE = 1 / 3  # of all boxes; more means that they were made for other footage
AT_THE_EDGE = 0.75  # the visibility of a box that touches the frame's edge, where trackers often clip it themselves
BEHIND = 0.5  # someone behind hides nothing, but is in the crop
OFF_CENTRE = 0.3  # the loss at the ends of a stretch, which keeps the frames of two stretches apart
LEAST_VISIBILITY, LEAST_SCORE = 0.7, 0.3  # as shares of those of the track's best box


class Crop(NamedTuple):
    frame: int
    track: int
    corners: Corners


def choose_crops(
    all_boxes: BoxesByFrame, classes: set[str], lengths: Counter[int], size: tuple[int, int], per_track: int
) -> list[Crop]:
    """Up to `per_track` crops of each track in `lengths`, in the order of their frames."""
    tracks = np.array(sorted(lengths), np.uint64)
    length = np.array([lengths[track] for track in tracks.tolist()])
    stretches = length.clip(max=min(per_track, int(length.max())))
    first_stretch = stretches.cumsum() - stretches
    best = np.zeros(stretches.sum(), BOX)
    best_score, best_visibility = np.zeros((2, len(best)))
    passed, outside = np.zeros_like(length), 0

    for boxes in all_boxes:
        boxes["corners"], visibility = _clipped_and_visible(boxes, size)
        wanted = np.flatnonzero(np.isin(boxes["track"], tracks) & np.isin(boxes["label"], [*map(str.encode, classes)]))
        wanted = wanted[np.argsort(boxes["track"][wanted], kind="stable")]
        boxes, visibility = boxes[wanted], visibility[wanted]
        area = _area(boxes["corners"])
        outside += int((area == 0).sum())

        owner = np.searchsorted(tracks, boxes["track"])
        place_in_track = passed[owner] + np.arange(len(owner)) - np.searchsorted(owner, owner)
        passed += np.bincount(owner, minlength=len(tracks))
        place_in_stretch, stretch = np.modf((place_in_track + 0.5) * stretches[owner] / length[owner])
        stretch = first_stretch[owner] + stretch.astype(int)

        centred = 1 - OFF_CENTRE * (2 * place_in_stretch - 1) ** 2
        score = np.sqrt(area * boxes["confidence"]) * visibility**2 * centred
        np.maximum.at(best_score, stretch, score)
        won = score == best_score[stretch]
        best[stretch[won]], best_visibility[stretch[won]] = boxes[won], visibility[won]

    if outside > MOST_OUTSIDE * length.sum():
        raise InputError(
            f"{outside / length.sum():.0%} of the boxes in {all_boxes.path} cover no pixel of the {size[1]}×{size[0]} "
            "frame. Are these the tracks of another video, or of a copy with another size?"
        )
    kept = best[_good_enough(best_score, best_visibility, stretches)]
    if lost := len(tracks) - len(set(kept["track"].tolist())):
        log.warning(f"{lost:,} tracks never enter the frame, and have no crop.")
    corners = map(tuple, kept["corners"].astype(int).tolist())
    return sorted(set(map(Crop, kept["frame"].tolist(), kept["track"].tolist(), corners)))


def _good_enough(score: np.ndarray, visibility: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Drops the stretches in which a track is far smaller or more hidden than at its best. The best one stays."""
    owner = np.repeat(np.arange(len(stretches)), stretches)
    best = np.lexsort((score, owner))[stretches.cumsum() - 1][owner]
    return (score > LEAST_SCORE * score[best]) & (visibility >= LEAST_VISIBILITY * visibility[best])


def _clipped_and_visible(boxes: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each box's whole pixels inside the frame, and about what share of its subject they show."""
    height, width = size
    edges = np.array([0, 0, width, height])
    whole = boxes["corners"].round().astype(float)
    clipped = whole.clip(0, [width, height, width, height])
    inside = _area(clipped) / _area(whole).clip(1) * np.where((clipped == edges).any(1), AT_THE_EDGE, 1)
    # Never 0, so that a track that is always hidden still has a best box.
    return clipped, inside * (1 - _hidden(clipped, boxes["frame"], boxes["track"])).clip(0.01)


def _hidden(corners: np.ndarray, frames: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """The share of each box that others cover. Of two boxes, the one that reaches lower is nearer the camera."""
    area, hidden = _area(corners).clip(1), np.zeros(len(corners))
    left, top, right, bottom = corners.T.copy()
    # Boxes are sorted by frame, so all pairs of one frame are those 1 apart, then 2 apart, and so on.
    for gap in range(1, len(corners)):
        same_frame = frames[:-gap] == frames[gap:]
        if not same_frame.any():
            break
        first = np.flatnonzero(same_frame & (left[:-gap] < right[gap:]) & (left[gap:] < right[:-gap]))
        first = first[tracks[first] != tracks[first + gap]]
        second = first + gap
        shared = np.minimum(right[first], right[second]) - np.maximum(left[first], left[second])
        shared *= (np.minimum(bottom[first], bottom[second]) - np.maximum(top[first], top[second])).clip(0)
        for one, other in ((first, second), (second, first)):
            from_behind = BEHIND * shared / np.maximum(area[one], area[other])
            hidden[one] += np.where(bottom[other] >= bottom[one], shared / area[one], from_behind)
    return hidden


def _area(corners: np.ndarray) -> np.ndarray:
    left, top, right, bottom = corners.T
    return (right - left).clip(0) * (bottom - top).clip(0)
