"""A run from the image files to the scores, through the pipeline's own stages and without DVC."""

from collections.abc import Callable
from functools import partial

from benchmarks.journal import Journal
from clepr.common.files import read_json, write_text
from clepr.methods.registry import title_of
from clepr.project.catalogue import plain, published_rows
from clepr.project.params_text import params_text
from clepr.settings.schema import NO_SOURCE, Params
from clepr.stages import paths
from clepr.stages.evaluate import evaluate
from clepr.stages.extract import extract
from clepr.stages.finetune import finetune
from clepr.stages.prepare import prepare
from clepr.stages.pretrain import pretrain


def run_to_scores(run: Params, journal: Journal, name: str) -> list[str]:
    """In the working folder. Finished stages are skipped, and training resumes by itself."""
    write_text(paths.PARAMS, params_text(run))
    stages: dict[str, Callable[[], None]] = {
        "prepare": partial(prepare, run.target),
        "prepare_none": partial(prepare, NO_SOURCE),
        "pretrain": pretrain,
        "finetune": finetune,
        "extract": extract,
        "extract_before": partial(extract, before=True),
        "evaluate": evaluate,
    }
    clocks = [journal.clock(f"{name} {stage}") for stage in stages]
    for (stage, work), clock in zip(stages.items(), clocks, strict=True):
        if not clock["done"]:
            with journal.timing(f"{name} {stage}"):
                work()
    scores, stops = read_json(paths.SCORES), sum(clock["starts"] - 1 for clock in clocks)
    task = plain(run.method), NO_SOURCE, "Market1501"
    published = next(
        (f"{row.scores['mAP']}" for row in published_rows() if (row.variant, row.source, row.target) == task), ""
    )
    minutes = sum(clock["seconds"] for clock in clocks) / 60
    note = f"seed {run.seed}" + (f"; the time includes {stops} restarts" if stops else "")
    return [title_of(run.method), f"{scores['mAP']:.1f}", f"{scores['rank1']:.1f}", published, f"{minutes:.1f}", note]
