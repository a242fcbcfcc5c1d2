"""`clepr init` and `clepr upgrade`."""

import contextlib
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clepr.cli.options import CameraPattern, FoldersOption, Kind, Pattern, data_set
from clepr.common.errors import InputError
from clepr.common.progress import log


def init(
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    preset: Annotated[str | None, Option(help="demo, quick, cpu or paper. Default: cpu, if given data.")] = None,
    method: Annotated[
        str | None, Option(help="Default: camera_contrast, the most accurate. The demo runs clepr.")
    ] = None,
    source: Annotated[Path | None, Option(help="A labelled set: a folder or a CSV.")] = None,
    target: Annotated[Path | None, Option(help="The set to adapt to. It needs no labels.")] = None,
    source_folders: FoldersOption = None,
    target_folders: FoldersOption = None,
    source_pattern: Pattern = None,
    target_pattern: Pattern = None,
    camera_pattern: CameraPattern = None,
    kind: Annotated[Kind, Option(help="Picks the image size. auto goes by the crops' shape.")] = Kind.auto,
    backbone: Annotated[str | None, Option(help="Any timm model. The learning rate follows its family.")] = None,
    weights: Annotated[
        Path | None, Option(help="Start from these: a model of clepr's, timm's weights, or another project's.")
    ] = None,
    data: Annotated[Path | None, Option(help="A folder of benchmarks: adds the papers' runs.")] = None,
    ibn_weights: Annotated[Path | None, Option(help="IBN-ResNet's ImageNet weights: adds its runs.")] = None,
    ablations: Annotated[bool, Option("--ablations", help="Add the ablations for this source and target.")] = False,
    seeds: Annotated[int, Option(min=1, max=100, help="Repeat each study run with this many seeds.")] = 1,
) -> None:
    """Make a git and DVC project that is ready for `dvc repro`."""
    has_source = source and str(source) != "none"
    for option, is_given, needed, is_there in (
        ("--source-folders", source_folders, "--source", has_source),
        ("--source-pattern", source_pattern, "--source", has_source),
        ("--target-folders", target_folders, "--target", target),
        ("--target-pattern", target_pattern, "--target", target),
        ("--camera-pattern", camera_pattern, "--target", target),
        ("--kind", kind != Kind.auto, "--target or --source", target or has_source),
    ):
        if is_given and not is_there:
            raise InputError(f"{option} says how to read a set, so it needs {needed}.")
    from clepr.project.create import check_folder, create_project
    from clepr.project.estimate import estimate
    from clepr.project.plan import Options, plan_project

    check_folder(folder)
    source_set = data_set(source, source_folders, source_pattern, kind=kind) if source else None
    target_set = data_set(target, target_folders, target_pattern, camera_pattern, kind) if target else None
    options = Options(preset, method, source_set, target_set, data, weights, ibn_weights, ablations, seeds, backbone)
    plan = plan_project(options)
    for name, found in plan.sets.listings.items():
        if name in plan.params.all_sets:
            print(f"{name}: {len(found.table):,} images", *found.notes, sep="\n  ", flush=True)
            for warning in found.warnings:
                log.warning(f"  {warning}")
    duration = estimate(plan)
    create_project(folder, plan.params)
    print(*plan.notes, duration, f"Next: cd {shlex.quote(str(folder))} && dvc repro", sep="\n")


def upgrade(folder: Annotated[Path, Argument(help="A project that `clepr init` made.")] = Path()) -> None:
    """Bring a project's dvc.yaml and params.yaml up to this release. Every setting keeps its value."""
    from clepr.project.upgrade import upgrade_project

    with contextlib.chdir(folder):
        done = upgrade_project()
    print(*done, "Next: commit these, and run `dvc repro`." if done else "The project is up to date.", sep="\n")
