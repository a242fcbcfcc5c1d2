"""Files are written whole or not at all."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from clepr.common.errors import InputError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends well."""
    # Beside the target, because a rename cannot cross file systems.
    scratch = path.with_name(f".partial-{os.getpid()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if path.is_file():  # before there is any content, in case the file was private
                scratch.touch(0o600)
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            if path.is_file():
                shutil.copymode(path, scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from error


def check_writable(path: Path) -> None:
    """Refuse an output now that would fail after the long work."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror or error}.")


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    # File names need not be valid UTF-8.
    write_bytes(path, text.encode("utf-8", "surrogateescape"))


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def file_hash(path: str | Path) -> str:
    """Of its content. It is empty for a file that cannot be read, which whoever reads it next will name."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return ""


def check_version(name: Path | str, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{name} has format {version}, and this clepr reads up to {newest}. Upgrade clepr.")


def check_not_named(output: Path, files: Iterable[str]) -> None:
    """Nothing is written over an image that a CSV or a feature file names, whatever the links between."""
    if output.exists():
        own = output.stat()
        for file in files:
            with suppress(OSError):
                if os.path.samestat(own, os.stat(file)):
                    raise InputError(
                        f"{output} is one of the input images. clepr never writes there: choose another name."
                    )


def check_outside(output: Path, inputs: Iterable[Path]) -> None:
    """Nothing is written over an input, or into a folder of images."""
    for path in inputs:
        if output.resolve().is_relative_to(path.resolve()):
            where = f"lies in the image folder {path}" if path.is_dir() else "is one of the inputs"
            raise InputError(f"{output} {where}. clepr never writes there: choose another place.")


def check_output(path: Path | None, suffixes: tuple[str, ...], *inputs: Path) -> None:
    if path:
        check_writable(path)
        check_outside(path, inputs)
        if path.suffix.lower() not in suffixes:  # a slip must not replace an image or a model
            raise InputError(f"The name {path} must end in {' or '.join(suffixes)}.")
