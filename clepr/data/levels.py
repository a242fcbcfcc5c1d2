"""What each level of a set's folders is. Only split folders are recognised unasked."""

import re
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass

from clepr.common.errors import InputError, listing, some
from clepr.data.listing import SPLIT_NAMES

Folders = Counter[tuple[str, ...]]  # the number of images in each folder, by the parts of its path
COCO = (
    "person|bicycle|car|motorcycle|airplane|bus|train|truck|boat|traffic light|fire hydrant|stop sign|parking meter|"
    "bench|bird|cat|dog|horse|sheep|cow|elephant|bear|zebra|giraffe|backpack|umbrella|handbag|tie|suitcase|frisbee|"
    "skis|snowboard|sports ball|kite|baseball bat|baseball glove|skateboard|surfboard|tennis racket|bottle|"
    "wine glass|cup|fork|knife|spoon|bowl|banana|apple|sandwich|orange|broccoli|carrot|hot dog|pizza|donut|cake|"
    "chair|couch|potted plant|bed|dining table|toilet|tv|laptop|mouse|remote|keyboard|cell phone|microwave|oven|"
    "toaster|sink|refrigerator|book|clock|vase|scissors|teddy bear|hair drier|toothbrush"
)
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
CLASSES = "a detector's classes"
LOOKS = {
    "dates": r"(19|20)\d\d([-_.][01]\d|[-_.]?[01]\d[-_.]?[0-3]\d([T_ -].*)?)|\d\d?[-_.]\d\d?[-_.]20\d\d"
    rf"|(mon|tues|wednes|thurs|fri|satur|sun)day|day[-_ ]?\d+|{MONTH} [0-3]?\d|[0-3]?\d {MONTH}",
    CLASSES: f"{COCO}|pedestrian|people|van|vehicle|motorbike",
    "cameras": r"(cam|camera|ch|channel)[-_ ]?\d+|c\d\d?",
    "tracks": r"(track|tracklet|trk)[-_ ]?\d+",
    "numbers": r"(id)?[-_]?\d+",
}
# These come with split folders, and are none.
BESIDE_SPLITS = ("val", "valid", "validation", "train_all", "gt_bbox", "gt_query", "multi-query")
FEWEST_TRACKS = 10  # fewer numbered folders may as well be cameras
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


def folders_of(path: str) -> tuple[str, ...]:
    """The folders above an image. `test/query` and `test/gallery` each count as one."""
    return tuple(re.findall(r"(?:test/(?=query/|gallery/))?([^/]+)/", path, re.IGNORECASE))


def split_depth(folders: Folders) -> int | None:
    """The level of the split folders, if they hold most of the images or have a benchmark's names.

    A folder is divided if it holds two kinds of split, or `train` and nothing else. So a camera may be called `train`.
    """
    for depth in range(max(map(len, folders), default=0)):
        below: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        for parts, images in folders.items():
            if (name := parts[depth].lower() if len(parts) > depth else "") not in BESIDE_SPLITS:
                below[parts[:depth]][name] += images
        in_splits = 0
        for names in below.values():
            kinds = {SPLIT_NAMES.get(name) for name in names}
            if len(kinds - {None}) > 1 and any(name.startswith(("bounding_box_", "image_")) for name in names):
                return depth
            if len(kinds - {None}) > 1 or kinds == {"train"}:
                in_splits += sum(images for name, images in names.items() if name in SPLIT_NAMES)
        if 2 * in_splits > sum(names.total() for names in below.values()):
            return depth
    return None


def level_for(group: str, levels: list[Level]) -> Level:
    """The one level whose folders can be identities or cameras. Where two can, the user must choose."""
    possible = [level for level in levels if level.looks not in ("splits", *NEVER[group])]
    varied = [level for level in possible if len(level.names) > 1]
    fitting = varied or possible[:1]
    if group == "camera" and varied:
        top = varied[0]
        if top.looks == "cameras":
            fitting = [level for level in varied if level.looks == "cameras"]
        elif top.looks == "numbers":  # these may be the tracks of one camera, named above them
            fitting = [level for level in possible if level in varied or level.depth == top.depth - 1]
        else:  # many numbers below a few names are tracks
            most = max(len(top.names), FEWEST_TRACKS - 1)
            fitting = [level for level in varied if level.looks != "numbers" or len(level.names) <= most]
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
