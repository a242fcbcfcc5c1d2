from clepr.common.command import run_stage
from clepr.evaluation.results import evaluate_run
from clepr.settings.params import read_params, resolved, study_run
from clepr.stages import launch, paths
from clepr.training import processes
from clepr.training.checks import check_target
from clepr.training.engine import Engine
from clepr.training.extraction import TEST_SPLITS, extract_run
from clepr.training.resume import release, run_key
from clepr.training.runs import adapt, pretrain


def study(name: str) -> None:
    """Train, extract and score one run of the study."""
    params = read_params(paths.PARAMS)
    run, folder = study_run(params, name), paths.STUDY / name
    source, target = paths.sets_of(run)
    check_target(run, source, target)
    pretrained, curves = paths.STUDY_PRETRAINED / run.source, folder / "curves.csv"
    # DVC deletes a stopped stage's outputs, so the resume state must last until the scores are written.
    keeper = run_key(name, resolved(run))
    # SpCL starts from ImageNet whatever the source.
    if (run.network, run.pretrain) != (params.network, params.pretrain) and run.method != "spcl":
        pretrained = folder / "pretrained"
        if not processes.is_worker():
            pretrain(run, source, pretrained, keeper)
    launch.train(run, run.method, "study", lambda: adapt(run, source, target, pretrained, folder, curves, keeper))
    if not processes.is_worker():
        extract_run(Engine(run), source, target, TEST_SPLITS, folder)
        evaluate_run(source, target, folder, curves, paths.STUDY_SCORES / f"{name}.json")
        release(keeper)


if __name__ == "__main__":
    run_stage(study)
