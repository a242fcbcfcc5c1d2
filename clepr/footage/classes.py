"""Which tracks to cut, so that people and cars are never pooled unasked."""

from collections import Counter
from collections.abc import Sequence

from clepr.common.errors import InputError, listing
from clepr.common.progress import log
from clepr.footage.boxes import IGNORED, BoxesByFrame


def select_tracks(boxes: BoxesByFrame, asked: Sequence[str]) -> tuple[set[str], Counter[int]]:
    """The classes to cut, and how many boxes of those classes each of their tracks has."""
    counts = [
        (track, label.decode(errors="ignore"), count)
        for (track, label), count in boxes.counts.most_common()
        if label != IGNORED
    ]
    if not counts:
        raise InputError(f"Every box of {boxes.path} has a 0 in column 7, which in MOT text means `ignore`.")
    # A detector may call a car a truck for some frames. A track's class is its commonest one, which comes last here.
    class_of = {track: label for track, label, _ in reversed(counts)}
    tracks_of = Counter(class_of.values())
    found = [f"{label or '(no class)'}: {count:,} tracks" for label, count in tracks_of.most_common()]
    if not asked and len(tracks_of) > 1:
        raise InputError(listing(f"{boxes.path} holds several classes. Choose one with --class", found))
    if asked and tracks_of.keys().isdisjoint(asked):
        raise InputError(listing(f"{boxes.path} has no track of class {' or '.join(asked)}. It has", found))
    for absent in sorted(set(asked) - tracks_of.keys()):
        log.warning(f"{boxes.path} has no track of class {absent}.")
    classes = set(asked or tracks_of)
    lengths: Counter[int] = Counter()
    for track, label, count in counts:
        if label in classes and class_of[track] in classes:
            lengths[track] += count
    return classes, lengths
