from clepr.common.command import run_stage
from clepr.evaluation.results import evaluate_run
from clepr.settings.params import read_params, study_run
from clepr.stages import launch, paths
from clepr.training import processes
from clepr.training.checks import check_target
from clepr.training.engine import Engine
from clepr.training.extraction import TEST_SPLITS, extract_run
from clepr.training.runs import adapt, pretrain


def study(name: str) -> None:
    """Train, extract and score one run of the study."""
    params = read_params(paths.PARAMS)
    run, folder = study_run(params, name), paths.STUDY / name
    source, target = paths.sets_of(run)
    check_target(run, source, target)
    pretrained = paths.STUDY_PRETRAINED / run.source
    # SpCL starts from ImageNet whatever the source.
    needs_own = (run.network, run.pretrain) != (params.network, params.pretrain) and run.method != "spcl"
    if needs_own:
        pretrained = folder / "pretrained"
        if not processes.is_worker():
            pretrain(run, source, pretrained)
    launch.train(
        run, run.method, "study", lambda: adapt(run, source, target, pretrained, folder, folder / "curves.csv")
    )
    if not processes.is_worker():
        extract_run(Engine(run), source, target, TEST_SPLITS, folder)
        evaluate_run(source, target, folder, folder / "curves.csv", paths.STUDY_SCORES / f"{name}.json")


if __name__ == "__main__":
    run_stage(study)
