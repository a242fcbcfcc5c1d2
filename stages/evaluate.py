from clepr.common.files import write_bytes
from clepr.evaluation.results import evaluate_run
from clepr.stages import paths
from clepr.stages.start import run_stage, stage_params


def evaluate() -> None:
    """Score the main experiment, before and after adaptation."""
    evaluate_run(paths.sets_of(stage_params()), paths.MAIN, paths.SCORES, paths.BEFORE)
    # A copy for git, so that `dvc plots diff` needs no cache.
    write_bytes(paths.PLOTTED_CURVES, paths.CURVES.read_bytes())


if __name__ == "__main__":
    run_stage(evaluate)
