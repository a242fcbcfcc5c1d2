"""Where a video lies on its camera's clock.

Tracks that overlap in time in one camera are taken for different people, so a wrong time is worse than none.
"""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta

from clepr.common.errors import InputError

Time = float | datetime


def parse_time(text: str) -> Time | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        pass
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        return None


def parse_start(text: str) -> Time:
    if (start := parse_time(text)) is None:
        raise InputError(f"--start {text!r} is neither ISO 8601, such as 2026-03-01T08:30:00, nor a number of seconds.")
    return start


def time_cell(start: Time | None, seconds: float | None) -> str:
    if start is None or seconds is None:
        return ""
    if isinstance(start, datetime):
        return (start + timedelta(seconds=round(seconds, 3))).isoformat(timespec="milliseconds")
    return f"{start + seconds:.3f}"


def form_of(time: Time) -> str:
    """Only times of one form can be compared."""
    if not isinstance(time, datetime):
        return "seconds"
    return "dates with a time zone" if time.tzinfo else "dates with no time zone"


def forms_in(cells: Iterable[str]) -> set[str]:
    return {form_of(time) for time in map(parse_time, cells) if time is not None}


def overlap(cells: Iterable[str], other_cells: Iterable[str]) -> bool:
    """Whether one of the others lies within the span of `cells`. All have one form."""
    own, others = (
        [time.timestamp() if isinstance(time, datetime) else time for time in map(parse_time, part) if time is not None]
        for part in (cells, other_cells)
    )
    first, last = min(own, default=math.inf), max(own, default=-math.inf)
    return any(first <= time <= last for time in others)
