from clepr.common.command import run_stage
from clepr.common.files import write_bytes
from clepr.evaluation.results import evaluate_run
from clepr.settings.params import read_params
from clepr.stages import paths


def evaluate() -> None:
    """Score the main experiment, before and after adaptation."""
    evaluate_run(*paths.sets_of(read_params(paths.PARAMS)), paths.MAIN, paths.CURVES, paths.SCORES, paths.BEFORE)
    # A copy for git, so that `dvc plots diff` needs no cache.
    write_bytes(paths.PLOTTED_CURVES, paths.CURVES.read_bytes())


if __name__ == "__main__":
    run_stage(evaluate)
