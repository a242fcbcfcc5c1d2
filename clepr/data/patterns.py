"""Read what is known about each image from its path, by the user's regular expression."""

import re

from clepr.common.errors import InputError, some, suggestion
from clepr.data.listing import KNOWN, Listing, text_column


def compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(f"The pattern `{pattern}` is no regular expression: {error}.") from None


def apply_pattern(found: Listing, pattern: str) -> None:
    """Each named group, found in the path below the set's folder, fills the column of its name."""
    groups = compiled(pattern).groupindex
    if not groups:
        raise InputError(f"The pattern `{pattern}` needs a named group, as in `(?P<camera>[^/]+)/`.")
    for name in groups:
        if name not in KNOWN:
            raise InputError(f"The pattern `{pattern}` has a group `{name}`. {suggestion(name, KNOWN)}")
    _fill(found, pattern, list(found.table.path), dict(groups))


def apply_camera_pattern(found: Listing, pattern: str) -> None:
    """Its one group, found in the file's name alone, is the camera."""
    if compiled(pattern).groups != 1:
        raise InputError(rf"The camera pattern `{pattern}` needs one group, as in `cam(\d+)`.")
    _fill(found, pattern, [path.rpartition("/")[2] for path in found.table.path], {"camera": 1})


def _fill(found: Listing, pattern: str, texts: list[str], groups: dict[str, int]) -> None:
    table, matches = found.table, list(map(compiled(pattern).search, texts))
    # An optional group may leave an image's identity unknown, but every image has a camera or none has.
    is_missed = [not match or ("camera" in groups and not match[groups["camera"]]) for match in matches]
    if missed := list(table.path[is_missed]):
        raise InputError(f"The pattern `{pattern}` misses {len(missed):,} of {len(table):,} images: {some(missed)}.")
    for column, group in groups.items():
        table[column] = text_column([(match and match[group]) or "" for match in matches], table)
        names = sorted(set(table[column]) - {""})
        found.notes.append(f"The pattern gives the {column}, with {len(names):,} values: {some(names, 3)}.")
