from clepr.stages import paths
from clepr.stages.launch import engine_for, was_shared_out
from clepr.stages.plotted import write_plotted
from clepr.stages.start import run_stage, stage_params
from clepr.training import preflight, processes
from clepr.training.adaptation import adapt, adaptation_key
from clepr.training.resume import resumable


def finetune() -> None:
    """Adapt to the target with the chosen method."""
    run = stage_params()
    sets = source, target = paths.sets_of(run)
    preflight.check_target(run, source, target)
    work = preflight.adaptation(run, *target.extent)
    if was_shared_out(run, work, "finetune"):
        return
    key = adaptation_key(run, sets, paths.PRETRAINED)
    with resumable(key) as checkpoint, processes.joined(), engine_for(run, work) as engine:
        adapt(run, engine, sets, paths.PRETRAINED, paths.MAIN, checkpoint, write_plotted)


if __name__ == "__main__":
    run_stage(finetune)
