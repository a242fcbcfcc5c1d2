"""Progress as a bar on a terminal, and as occasional lines in a log file."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta

log = logging.getLogger("clepr")
SECONDS_BETWEEN_LINES = 30


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def track[T](items: Iterable[T], title: str, total: int) -> Iterator[T]:
    if not log.isEnabledFor(logging.INFO):
        yield from items
    elif sys.stderr.isatty():
        from rich import console, progress

        terminal = console.Console(stderr=True)
        yield from progress.track(items, title, total=total, console=terminal, transient=True)
    else:
        start = last_line = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            now = time.monotonic()
            if now - last_line >= SECONDS_BETWEEN_LINES and done < total:
                log.info(f"{title}: {done / total:.0%}, {clock((now - start) * (total / done - 1))} left")
                last_line = now
