"""Find the images under a folder, and say what is passed over."""

import os
import re
from collections import deque
from functools import cache
from pathlib import Path

from PIL import Image

from clepr.common.errors import InputError, some
from clepr.data.text import check_not_packed

# Pillow only recognises the first five, and hands the last to Ghostscript, which would run the file as a program.
NEVER_OPENED = {"BUFR", "GRIB", "HDF5", "MPEG", "WMF", "EPS"}
# Images all the same, which Pillow does not read without a plug-in.
FOREIGN = re.compile(
    r"\.(hei[cf]|hif|avif|jx[lr]|wdp|exr|hdr|svg|eps|[ew]mf|dcm|pam|xcf|jpe?g[_:]\w+"
    r"|raw|dng|cr[23w]|n(ef|rw)|arw|raf|orf|rw2|pef|srw|x3f|3fr|kdc)$",
    re.IGNORECASE,
)


@cache
def readable_formats() -> tuple[str, ...]:
    Image.init()
    return tuple(name for name in Image.ID if name not in NEVER_OPENED)


@cache
def _readable_extensions() -> tuple[str, ...]:
    formats = (*readable_formats(), "MPO")  # a JPEG with more frames
    return tuple(extension for extension, name in Image.registered_extensions().items() if name in formats)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def is_image(name: str) -> bool:
    return name.lower().endswith(_readable_extensions()) and not is_clutter(name)


def walk(folder: Path) -> tuple[list[str], list[str]]:
    """The images at any depth, relative to `folder`, and warnings. A folder that links lead to is read once."""
    images, foreign, bare, dangling, repeated = [], [], [], [], []
    seen = {os.path.realpath(above) for above in folder.resolve().parents}
    waiting = deque([""])
    while waiting:
        prefix = waiting.popleft()
        if (real := os.path.realpath(folder / prefix)) in seen:
            repeated.append(prefix)
            continue
        seen.add(real)
        for entry in sorted(os.scandir(folder / prefix), key=lambda entry: entry.name):
            name = prefix + entry.name
            if is_clutter(entry.name):
                continue
            if entry.is_symlink() and not os.path.exists(entry.path) and not is_image(entry.name):
                dangling.append(name)
            elif os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
                # Links wait to the end, so that a folder is found under its own name first.
                (waiting.append if entry.is_symlink() else waiting.appendleft)(f"{name}/")
            elif is_image(entry.name):
                images.append(name)
            elif FOREIGN.search(entry.name):
                foreign.append(name)
            elif "." not in entry.name and entry.name.upper() not in ("README", "LICENSE"):
                bare.append(name)
    passed_over = {
        "Images in a format that cannot be read, until they are saved as JPEG or PNG,": foreign,
        "Files with no extension": bare,
        "Links that lead nowhere": dangling,
        "Links to a folder that is read already, or that lies above,": repeated,
    }
    warnings = [left_out(what, names) for what, names in passed_over.items() if names]
    if not images:
        for file in sorted(folder.iterdir()):
            check_not_packed(file)
        raise InputError(" ".join([f"{folder} holds no JPEG, PNG or other image that can be read.", *warnings]))
    return sorted(images), warnings


def left_out(what: str, names: list[str]) -> str:
    return f"{what} are left out ({len(names):,}): {some(sorted(names))}."
