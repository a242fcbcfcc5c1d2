"""Where each method's file is. Nothing is imported here, so it is quick."""

from pathlib import Path

from clepr.common.errors import InputError, suggestion
from clepr.settings.schema import Params

BUILT_IN = Path(__file__).parent / "builtin"
PROJECT = Path("methods")


def built_in_names() -> list[str]:
    return list(_files_in(BUILT_IN))


def method_files() -> dict[str, Path]:
    """By name: the built-in methods, then the project's."""
    return _files_in(BUILT_IN) | {
        name: file for name, file in _files_in(PROJECT).items() if name not in built_in_names()
    }


def method_file(name: str) -> Path:
    files = method_files()
    if name not in files:
        raise InputError(f"There is no method `{name}`, and no file {PROJECT / name}.py. {suggestion(name, files)}")
    return files[name]


def check_method_names(params: Params) -> None:
    for name, file in _files_in(PROJECT).items():
        if name in (*built_in_names(), *Params.model_fields) or not name.isidentifier():
            raise InputError(f"Rename {file}: a method's name is letters, digits and `_`, and must not be taken.")
    known = [*method_files(), *Params.model_fields]
    for name in params.method_blocks:
        if name not in known:
            raise InputError(f"`{name}` in params.yaml is no setting, nor a method. {suggestion(name, known)}")


def _files_in(folder: Path) -> dict[str, Path]:
    """A file whose name starts with `_` is a helper."""
    return {file.stem: file for file in sorted(folder.glob("[A-Za-z]*.py"))}
