from clepr.common.command import run_stage
from clepr.settings.params import main_run, read_params
from clepr.stages import launch, paths
from clepr.training.checks import check_target
from clepr.training.runs import adapt


def finetune() -> None:
    """Adapt to the target with the chosen method."""
    run = main_run(read_params(paths.PARAMS))
    source, target = paths.sets_of(run)
    check_target(run, source, target)
    launch.train(
        run, run.method, "finetune", lambda: adapt(run, source, target, paths.PRETRAINED, paths.MAIN, paths.CURVES)
    )


if __name__ == "__main__":
    run_stage(finetune)
