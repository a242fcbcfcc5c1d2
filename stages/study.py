from clepr.evaluation.results import evaluate_run
from clepr.methods.registry import needs_of
from clepr.settings.params import study_run
from clepr.stages import paths
from clepr.stages.launch import engine_for, was_shared_out
from clepr.stages.start import run_stage, stage_params
from clepr.training import preflight, processes
from clepr.training.extraction import TEST_SPLITS, extract_run
from clepr.training.resume import resumable
from clepr.training.runs import NETWORKS, adapt, adaptation_key, pretrain


def study(name: str) -> None:
    """Train, extract and score one run of the study."""
    params = stage_params()
    run, folder = study_run(params, name), paths.STUDY / name
    sets = source, target = paths.sets_of(run)
    preflight.check_target(run, source, target)
    work = preflight.adaptation(run, *target.extent)
    if was_shared_out(run, work, "study"):
        return
    pretrains = (run.network, run.pretrain) != (params.network, params.pretrain) and needs_of(run).source_networks
    pretrained = folder / "pretrained" if pretrains else paths.STUDY_PRETRAINED / run.source
    # DVC deletes a stopped stage's outputs, so the resume state must last until the scores are written.
    with resumable(adaptation_key(run, sets, None if pretrains else pretrained)) as checkpoint:
        with processes.joined():
            if pretrains:
                own = preflight.pretraining(run, *source.extent) if len(source) else None
                with engine_for(run, own, len(NETWORKS)) as engine:
                    pretrain(run, engine, source, pretrained, checkpoint)
                processes.wait_for_all()
            with engine_for(run, work) as engine:
                adapt(run, engine, sets, pretrained, folder, checkpoint)
        if processes.rank() == 0:
            extract_run(run, engine, sets, TEST_SPLITS, folder)
            evaluate_run(sets, folder, paths.STUDY_SCORES / f"{name}.json")


if __name__ == "__main__":
    run_stage(study)
