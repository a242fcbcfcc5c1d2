"""What every command does before and after its own work."""

import atexit
import ctypes
import functools
import gc
import logging
import os
import platform
import sys
import warnings
from collections.abc import Callable

from clepr.common.errors import InputError
from clepr.common.progress import log

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
STDERR = 2


def command[**P](function: Callable[P, None]) -> Callable[P, None]:
    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        start_logging()
        keep_freed_memory()
        try:
            function(*args, **kwargs)
        except BrokenPipeError:  # the reader, such as `head`, has seen enough, and Typer ends quietly
            raise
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


def start_and_stop_quickly() -> None:
    """Call it before torch is imported. Searching its objects for garbage takes a third of a short command's time."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)  # only full collections become rare
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    gc.freeze()
    # All has been said by now, and Triton's bindings would report the objects that are left to the system as leaks.
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR)


def sleep_when_waiting() -> None:
    """Call it before torch is imported, whose threads otherwise spin while another program holds up one of them.

    It is not for training, where the many small operations would each have to wake the threads.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and the page faults cost up to half of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
