from clepr.data.listing import SPLITS
from clepr.data.prepared import open_prepared
from clepr.models.model_file import StoredModel, fingerprint
from clepr.stages import paths
from clepr.stages.start import run_stage, stage_params
from clepr.training.engine import Engine
from clepr.training.extraction import TEST_SPLITS, extract_run, extract_splits
from clepr.training.runs import pretrained_encoder


def extract(before: bool = False) -> None:
    """Write the feature files of the adapted model, or with --before of the pre-trained one."""
    run = stage_params()
    if before:
        target = open_prepared(paths.PREPARED / run.target)
        encoder = pretrained_encoder(run, paths.PRETRAINED, 0, target.size)
        model, splits = StoredModel(encoder, fingerprint(encoder)), TEST_SPLITS if target.has_test else ()
        extract_splits(Engine(run), model, target, run.all_sets[run.target], splits, paths.BEFORE)
    else:
        extract_run(run, Engine(run), paths.sets_of(run), SPLITS, paths.MAIN)


if __name__ == "__main__":
    run_stage(extract)
