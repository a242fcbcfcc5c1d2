"""How every stage starts."""

import os
from collections.abc import Callable

import typer

from clepr.common.command import command
from clepr.common.progress import log
from clepr.project.pipeline import pipeline_mark
from clepr.project.stamps import STAMPS, stage_addresses, stamp_stage
from clepr.settings.params import read_params
from clepr.settings.schema import Params
from clepr.stages import paths


def run_stage(function: Callable[..., None]) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command(function))
    app()


def stage_params() -> Params:
    """Read params.yaml. Under DVC, stamp the stage anew: the file may have been edited since `survey` ran."""
    params = read_params(paths.PARAMS)
    if is_stamped() and (address := os.environ["DVC_STAGE"].rpartition(":")[2]) in stage_addresses(params):
        stamp_stage(address, params)
    if paths.PIPELINE.exists() and pipeline_mark() not in paths.PIPELINE.read_text("utf-8"):
        log.warning("This project's dvc.yaml is from another release, and can miss changes. Run `clepr upgrade`.")
    return params


def is_stamped() -> bool:
    return "DVC_STAGE" in os.environ and STAMPS.exists()
