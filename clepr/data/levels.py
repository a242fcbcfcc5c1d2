"""What each level of a set's folders is. Only split folders are recognised unasked."""

import re
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass

from clepr.common.errors import InputError, listing, some
from clepr.data.listing import SPLIT_NAMES

Folders = Counter[tuple[str, ...]]  # the number of images in each folder, by the parts of its path
LOOKS = {
    "dates": r"(19|20)\d\d[-_.]?(0[1-9]|1[0-2])([-_.]?[0-3]\d([T_ -].*)?)?|\d\d?[-_.]\d\d?[-_.]20\d\d"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day|day[-_ ]?\d+",
    "a detector's classes": r"person|pedestrian|car|truck|bus|van|bicycle|motorcycle|motorbike|boat|dog|cat|bird"
    r"|backpack|handbag|suitcase|umbrella|bench|chair|traffic light|stop sign",
    "cameras": r"(c|cam|camera|ch|channel)[-_ ]?\d+",
    "tracks": r"(track|tracklet|trk)[-_ ]?\d+",
    "numbers": r"(id)?[-_]?\d+",
}
CLASSES = "a detector's classes"
NEVER = {"camera": ("dates", CLASSES, "tracks"), "identity": ("dates", CLASSES, "tracks", "cameras")}


@dataclass(frozen=True)
class Level:
    depth: int  # 0 is the top
    names: list[str]
    looks: str | None  # a key of LOOKS, or "splits"

    def pattern(self, group: str) -> str:
        return "^" + "[^/]+/" * self.depth + f"(?P<{group}>[^/]+)/"

    def __str__(self) -> str:
        return f"level {self.depth + 1} ({some(self.names, 3)})"


def levels_of(folders: Folders, splits_at: int | None) -> list[Level]:
    levels = []
    for depth in range(max(map(len, folders), default=0)):
        names = sorted({parts[depth] for parts in folders if len(parts) > depth})
        levels.append(Level(depth, names, "splits" if depth == splits_at else _looks(names)))
    return levels


def _looks(names: list[str]) -> str | None:
    """What most of the names look like."""
    for looks, pattern in LOOKS.items():
        if 2 * sum(bool(re.fullmatch(pattern, name, re.IGNORECASE)) for name in names) > len(names):
            return looks
    return None


def split_depth(folders: Folders) -> int | None:
    """The level of the split folders, if the folders that hold them have most of the images.

    One such name is no split unless it is `train`, with most of the images beside it.
    """
    for depth in range(max(map(len, folders), default=0)):
        below: dict[tuple[str, ...], Counter[str | None]] = defaultdict(Counter)
        for parts, images in folders.items():
            below[parts[:depth]][SPLIT_NAMES.get(parts[depth].lower()) if len(parts) > depth else None] += images
        divided = [
            splits.total() for splits in below.values() if len(splits.keys() - {None}) > 1 or _is_most(splits, "train")
        ]
        if 2 * sum(divided) > folders.total():
            return depth
    return None


def _is_most(counts: Counter[str | None], name: str) -> bool:
    return 2 * counts[name] > counts.total()


def level_for(group: str, levels: list[Level]) -> Level:
    """The one level whose folders can be identities or cameras. Where two can, the user must choose."""
    possible = [level for level in levels if level.looks not in ("splits", *NEVER[group])]
    varied = [level for level in possible if len(level.names) > 1]
    fitting = varied or possible[:1]
    if group == "camera" and varied:
        if named := [level for level in varied if level.looks == "cameras"]:
            fitting = named
        elif varied[0].looks == "numbers":  # these may be the tracks of one camera, named above them
            fitting = [level for level in possible if level in varied or level.depth == varied[0].depth - 1]
        else:  # numbers that outnumber the names above them are tracks
            fitting = [each for each in varied if each.looks != "numbers" or len(each.names) <= len(varied[0].names)]
    if len(fitting) == 1:
        return fitting[0]
    choices = [f"{level}: --pattern {shlex.quote(level.pattern(group))}" for level in fitting or levels]
    if not choices:
        raise InputError(f"The images lie in no {group} folder. Leave the option out, or see --pattern.")
    problem = "Several levels of folders could be" if fitting else "No level of folders looks like"
    raise InputError(
        listing(f"{problem} the {group}. Say which it is (in `init`, with --target- or --source-)", choices)
    )


def described(level: Level, meaning: str | None) -> str:
    count = len(level.names)
    if meaning:
        taken = f"{count:,} {meaning if count == 1 else {'identity': 'identities'}.get(meaning, meaning + 's')}"
        return f"Folders at {level} are taken as {taken}."
    guess = f" They look like {level.looks}." if level.looks not in (None, "numbers") and count > 1 else ""
    return f"Folders at {level} are given no meaning.{guess}"
