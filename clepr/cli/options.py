"""The options that say how to read a data set."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from clepr.settings.schema import DataSet


class Folders(StrEnum):
    identity = "identity"
    camera = "camera"


class Kind(StrEnum):
    auto = "auto"
    person = "person"
    vehicle = "vehicle"


ModelPath = Annotated[Path, Argument(help="A model.safetensors.")]
SetPath = Annotated[Path, Argument(help="A folder or a CSV.")]
FoldersOption = Annotated[Folders | None, Option(help="What the names of its sub-folders mean.")]
CameraPattern = Annotated[str | None, Option(help=r"Finds the camera in a file's name, such as 'cam(\d+)'.")]
Pattern = Annotated[
    str | None,
    Option(help="A regular expression for a file's path, with the named groups identity, camera, track or time."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def data_set(
    path: Path, folders: Folders | None, pattern: str | None, camera_pattern: str | None = None, kind: Kind = Kind.auto
) -> "DataSet":
    from clepr.settings.schema import DataSet

    how = {
        "kind": kind.value,
        "folders": folders and folders.value,
        "pattern": pattern,
        "camera_pattern": camera_pattern,
    }
    return DataSet().overlay({"path": str(path)} | how)
