from typing import Annotated

import typer

from clepr.data.prepared import Prepared, open_prepared
from clepr.settings.params import study_base, study_run
from clepr.settings.schema import Params
from clepr.stages import paths
from clepr.stages.launch import engine_for, was_shared_out
from clepr.stages.start import run_stage, stage_params
from clepr.training import preflight, pretraining, processes
from clepr.training.engine import Engine
from clepr.training.resume import resumable


def pretrain(study_source: Annotated[str | None, typer.Argument()] = None) -> None:
    """Train the two source networks of the main experiment, or those that the study's runs share."""
    run = params = stage_params()
    folder, followers = paths.PRETRAINED, [run]
    if study_source:
        run, folder = study_base(params).overlay({"source": study_source}), paths.STUDY_PRETRAINED / study_source
        followers = [study_run(params, name) for name, own in params.study.items() if own["source"] == study_source]
    source = open_prepared(paths.PREPARED / run.source)
    preflight.check_source(run, source)
    work = preflight.pretraining(run, *source.extent) if len(source) else None
    if work and not processes.is_worker():
        for follower in followers:
            _check_ahead(follower, source)
    # Unless it is given BatchNorm groups, pre-training stays in one process and does not stand in the way.
    if run.pretrain.bn_group and was_shared_out(run, work, "pretrain"):
        return
    with (
        resumable(pretraining.pretraining_key(run, source)) as checkpoint,
        processes.joined(),
        engine_for(run, work, len(pretraining.NETWORKS)) as engine,
    ):
        pretraining.pretrain(run, engine, source, folder, checkpoint)


def _check_ahead(run: Params, source: Prepared) -> None:
    """What would stop the adaptation should not wait for pre-training. The target may not be prepared yet."""
    target = source
    if (paths.PREPARED / run.target / "summary.json").exists():
        target = open_prepared(paths.PREPARED / run.target)
        preflight.check_target(run, source, target)
    if work := preflight.adaptation(run, *target.extent):
        processes.check_groups(work.settings, work.section, run.processes * run.machines)
        if (engine := Engine(run)).is_gpu:
            preflight.fit_to_device(engine, work, run.processes * run.machines)


if __name__ == "__main__":
    run_stage(pretrain)
