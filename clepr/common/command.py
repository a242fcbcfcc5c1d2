"""What every command does before and after its own work."""

import ctypes
import functools
import logging
import os
import platform
import sys
import warnings
from collections.abc import Callable
from typing import ParamSpec

from clepr.common.errors import InputError
from clepr.common.progress import log

P = ParamSpec("P")
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def command(function: Callable[P, None]) -> Callable[P, None]:
    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        start_logging()
        keep_freed_memory()
        try:
            function(*args, **kwargs)
        except (InputError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(1)

    return run


def start_logging() -> None:
    log.handlers = [logging.StreamHandler()]
    log.propagate = False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    # Pillow warns of large or oddly tagged files that clepr either reads well or refuses by name.
    warnings.filterwarnings("ignore", module=r"PIL\.")


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and the page faults cost up to half of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
