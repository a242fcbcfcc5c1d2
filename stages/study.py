from pathlib import Path

from clepr.evaluation.results import evaluate_run
from clepr.methods.registry import needs_of
from clepr.settings.params import study_run
from clepr.settings.schema import Params
from clepr.stages import paths
from clepr.stages.launch import engine_for, was_shared_out
from clepr.stages.start import run_stage, stage_params
from clepr.training import preflight, processes
from clepr.training.adaptation import adapt, adaptation_key
from clepr.training.engine import Engine
from clepr.training.extraction import TEST_SPLITS, extract_run
from clepr.training.pretraining import NETWORKS, pretrain
from clepr.training.resume import resumable


def study(name: str, train: bool = True, score: bool = True) -> None:
    """Train and score one run of the study. DVC does each apart, because it may keep only the first in its cache."""
    params = stage_params()
    run, folder = study_run(params, name), paths.STUDY / name
    sets = source, target = paths.sets_of(run)
    preflight.check_target(run, source, target)
    if train:
        if was_shared_out(run, preflight.adaptation(run, *target.extent), "study"):
            return
        has_own_start = (run.network, run.pretrain) != (params.network, params.pretrain)
        _train(run, folder, pretrains=has_own_start and needs_of(run).source_networks)
    if score and processes.rank() == 0:
        extract_run(run, Engine(run), sets, TEST_SPLITS, folder)
        evaluate_run(sets, folder, paths.STUDY_SCORES / f"{name}.json")


def _train(run: Params, folder: Path, pretrains: bool) -> None:
    sets = source, target = paths.sets_of(run)
    pretrained = folder / "training" / "pretrained" if pretrains else paths.STUDY_PRETRAINED / run.source
    with resumable(adaptation_key(run, sets, None if pretrains else pretrained)) as checkpoint, processes.joined():
        if pretrains:
            work = preflight.pretraining(run, *source.extent) if len(source) else None
            with engine_for(run, work, len(NETWORKS)) as engine:
                pretrain(run, engine, source, pretrained, checkpoint)
            processes.wait_for_all()
        with engine_for(run, preflight.adaptation(run, *target.extent)) as engine:
            adapt(run, engine, sets, pretrained, folder, checkpoint)


if __name__ == "__main__":
    run_stage(study)
