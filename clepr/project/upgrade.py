"""Bring a project that an earlier release made up to date."""

import itertools
import shutil
from pathlib import Path

from clepr.common.errors import InputError
from clepr.common.files import write_text
from clepr.methods.registry import check_methods
from clepr.project.files import GITIGNORE, generated_files
from clepr.settings.params import read_params


def upgrade_project() -> list[str]:
    """The project in the working folder. Every setting keeps its value. Return what was done."""
    if not (Path("params.yaml").is_file() and Path("dvc.yaml").is_file()):
        raise InputError(f"{Path.cwd()} is no clepr project: it needs a params.yaml and a dvc.yaml.")
    params = read_params(Path("params.yaml"))
    check_methods(params)
    files = generated_files(params)
    ignored = _text(Path(".gitignore")).splitlines()
    if set(GITIGNORE.splitlines()) - set(ignored):  # whole, because the order of its lines matters
        files[".gitignore"] = "".join(f"{line}\n" for line in ignored if line not in GITIGNORE.splitlines()) + GITIGNORE
    return [_replace(Path(name), text) for name, text in files.items() if _text(Path(name)) != text]


def _text(path: Path) -> str:
    return path.read_text("utf-8", "surrogateescape") if path.exists() else ""


def _replace(path: Path, text: str) -> str:
    done = f"Wrote {path}."
    if path.exists():
        names = (Path(f"{path}{f'.{number}' if number else ''}.old") for number in itertools.count())
        kept = shutil.copy(path, next(name for name in names if not name.exists()))
        done += f" The one before, with any comments or lines of yours, is {kept}."
    write_text(path, text)
    return done
