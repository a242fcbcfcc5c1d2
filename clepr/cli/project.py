"""`clepr init` and `clepr inspect`."""

import json
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from clepr.cli.terminal import print_table
from clepr.common.errors import listing
from clepr.common.progress import track


class Folders(StrEnum):
    identity = "identity"
    camera = "camera"


class Kind(StrEnum):
    auto = "auto"
    person = "person"
    vehicle = "vehicle"


FoldersOption = Annotated[Folders | None, Option(help="What the names of its sub-folders mean.")]
CameraPattern = Annotated[str | None, Option(help=r"Finds the camera in a file's name, such as 'cam(\d+)'.")]


def init(
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    preset: Annotated[str | None, Option(help="demo, cpu or paper. Default: cpu with data, else demo.")] = None,
    method: Annotated[str | None, Option(help="Default: clepr with a source, else camera_contrast.")] = None,
    source: Annotated[Path | None, Option(help="A labelled set: a folder or a CSV.")] = None,
    target: Annotated[Path | None, Option(help="The set to adapt to. It needs no labels.")] = None,
    source_folders: FoldersOption = None,
    target_folders: FoldersOption = None,
    camera_pattern: CameraPattern = None,
    kind: Annotated[Kind, Option(help="Picks the image size. auto goes by the crops' shape.")] = Kind.auto,
    weights: Annotated[Path | None, Option(help="The backbone's weights, in place of timm's download.")] = None,
    data: Annotated[Path | None, Option(help="A folder of benchmarks: adds the papers' runs.")] = None,
    ibn_weights: Annotated[Path | None, Option(help="IBN-ResNet's ImageNet weights: adds its runs.")] = None,
    ablations: Annotated[bool, Option("--ablations", help="Add the ablations for this source and target.")] = False,
    seeds: Annotated[int, Option(min=1, max=100, help="Repeat each study run with this many seeds.")] = 1,
) -> None:
    """Make a git and DVC project that is ready for `dvc repro`."""
    from clepr.project.create import check_folder, create_project
    from clepr.project.plan import Options, plan_project

    check_folder(folder)
    options = Options(
        preset=preset,
        method=method,
        source=source,
        target=target,
        source_folders=source_folders and source_folders.value,
        target_folders=target_folders and target_folders.value,
        camera_pattern=camera_pattern,
        kind=kind.value,
        weights=weights,
        data=data,
        ibn_weights=ibn_weights,
        ablations=ablations,
        seeds=seeds,
    )
    plan = plan_project(options)
    create_project(folder, plan)
    print(*plan.notes, f"Next: cd {shlex.quote(str(folder))} && dvc repro", sep="\n")


def inspect(
    path: Annotated[Path, Argument(help="A folder or a CSV.")],
    folders: FoldersOption = None,
    camera_pattern: CameraPattern = None,
    decode: Annotated[bool, Option(help="Check that every image can be read.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what clepr sees in a data set."""
    from clepr.data.decode import UnreadableImages, decode_batches
    from clepr.data.find import find_set
    from clepr.data.manifest import build_manifest, summary

    found = find_set(path, folders and folders.value, camera_pattern)
    facts = {"path": str(found.root)} | summary(found, build_manifest(found))
    if decode:
        files = [f"{found.root}/{file}" for file in found.table.path]
        facts["unreadable"] = []
        try:
            list(track(decode_batches(files, (1, 1), 256), "Decoding", len(files) // 256 + 1))
        except UnreadableImages as error:
            facts["unreadable"] = error.faults
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        _print_facts(facts)


def _print_facts(facts: dict[str, Any]) -> None:
    print(f"{facts['path']}: {facts['benchmark'] or 'own data'}, {facts['layout']} layout, {facts['kind']} images")
    columns = ["images", "identities", "cameras"]

    def cell(split: str, what: str) -> str:
        published = (facts["published"] or {}).get(split, {}).get(what)
        count = facts["splits"][split][what]
        return (f"{count:,}" if count else "not known") + (f" (published: {published:,})" if published else "")

    print_table(["split", *columns], ([split, *(cell(split, what) for what in columns)] for split in facts["splits"]))
    if facts["differences"]:
        print(listing("This copy differs from the published set", facts["differences"]))
    if "query" not in facts["splits"]:
        print("There is no query and gallery, so a run gives the model and the groups, and no mAP.")
    if facts["layout"] == "folder":
        print("To tell it cameras or identities, see --folders and --camera-pattern.")
    if facts.get("unreadable"):
        print(listing("Mend or remove these unreadable images before training", facts["unreadable"]))
