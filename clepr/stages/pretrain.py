import dataclasses
from typing import Annotated

import typer

from clepr.common.command import run_stage
from clepr.data.prepared import open_prepared
from clepr.settings.params import main_run, read_params, study_base
from clepr.stages import launch, paths
from clepr.training import runs
from clepr.training.checks import check_source, check_target


def pretrain(study_source: Annotated[str | None, typer.Argument()] = None) -> None:
    """Train the two source networks of the main experiment, or those that the study's runs share."""
    params = read_params(paths.PARAMS)
    if study_source:
        run = dataclasses.replace(study_base(params), source=study_source)
        folder = paths.STUDY_PRETRAINED / study_source
    else:
        run, folder = main_run(params), paths.PRETRAINED
    source = open_prepared(paths.PREPARED / run.source)
    check_source(run, source)
    # The target changes nothing here, but what would stop `finetune` should not wait for pre-training.
    if not study_source and (paths.PREPARED / run.target / "summary.json").exists():
        check_target(run, *paths.sets_of(run))
        launch.check_processes(run)
    launch.train(run, "pretrain", "pretrain", lambda: runs.pretrain(run, source, folder))


if __name__ == "__main__":
    run_stage(pretrain)
