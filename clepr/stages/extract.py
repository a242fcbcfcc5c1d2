from clepr.common.command import run_stage
from clepr.data.listing import SPLITS
from clepr.settings.params import main_run, read_params
from clepr.stages import paths
from clepr.training.engine import Engine
from clepr.training.extraction import TEST_SPLITS, extract_run, extract_splits
from clepr.training.runs import pretrained_encoder


def extract(before: bool = False) -> None:
    """Write the feature files of the adapted model, or with --before of the pre-trained one."""
    run = main_run(read_params(paths.PARAMS))
    source, target = paths.sets_of(run)
    if before:
        encoder = pretrained_encoder(run, paths.PRETRAINED, 0, target.size)
        extract_splits(Engine(run), encoder, target, TEST_SPLITS, paths.BEFORE)
    else:
        extract_run(Engine(run), source, target, SPLITS, paths.MAIN)


if __name__ == "__main__":
    run_stage(extract)
