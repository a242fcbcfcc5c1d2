from clepr.common.files import read_json
from clepr.evaluation.results import evaluate_run
from clepr.stages import paths
from clepr.stages.plotted import write_plotted
from clepr.stages.start import run_stage, stage_params


def evaluate() -> None:
    """Score the main experiment, before and after adaptation."""
    evaluate_run(paths.sets_of(stage_params()), paths.MAIN, paths.SCORES, paths.BEFORE)
    # A copy for git, so that `dvc plots diff` needs no cache.
    write_plotted(paths.CURVES.read_text("utf-8"), read_json(paths.RECORD).get("loss_terms", []))


if __name__ == "__main__":
    run_stage(evaluate)
