"""Write a planned project, and commit it."""

import shutil
import subprocess
from pathlib import Path

from clepr.common.errors import InputError
from clepr.common.files import check_outside, write_text
from clepr.project.files import FIXED_FILES, GITIGNORE, README, generated_files
from clepr.settings.schema import Params


def check_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is there already. Name a new or an empty folder.")
    if not shutil.which("git"):
        raise InputError("DVC needs git, which is not installed.")


def create_project(folder: Path, params: Params) -> None:
    check_outside(folder, [Path(entry.path) for entry in params.sets.values() if Path(entry.path).is_absolute()])
    files = FIXED_FILES | {"README.md": README, ".gitignore": GITIGNORE} | generated_files(params)
    was_there = folder.exists()
    try:
        for name, text in files.items():
            write_text(folder / name, text)
        _commit(folder)
    except BaseException:
        for leftover in folder.iterdir() if was_there else [folder]:
            if leftover.is_file():
                leftover.unlink()
            else:
                shutil.rmtree(leftover, ignore_errors=True)
        raise


def _commit(folder: Path) -> None:
    def git(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)

    git("init", "--initial-branch=main")
    # `dvc exp run` commits too, so it needs an author as well.
    for key, stand_in in (("user.name", "clepr"), ("user.email", "clepr@localhost")):
        if not git("config", key).stdout.strip():
            git("config", key, stand_in)
    for arguments in (("add", "--force", "."), ("commit", "--message", "Start a clepr project")):
        if (result := git(*arguments)).returncode:
            raise InputError(f"git {arguments[0]} failed: {result.stderr.strip()}")
