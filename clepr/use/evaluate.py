"""Score a model on a labelled set."""

import os
from typing import TYPE_CHECKING, Any

import pandas as pd

from clepr.common.errors import InputError
from clepr.common.progress import log
from clepr.data.decode import decode_batches, picture_hashes
from clepr.data.find import find_set
from clepr.data.listing import Listing, split_counts
from clepr.data.manifest import build_manifest, flattery_warning, seen_in_training
from clepr.data.prepared import is_scorable
from clepr.evaluation.protocol import pairs_to_score
from clepr.evaluation.ranking import score_rows, scores_with_times
from clepr.settings.schema import DataSet

if TYPE_CHECKING:
    from clepr.use.model import Model


def evaluate(model: "Model", data: DataSet, rerank: bool = False) -> pd.DataFrame:
    """See `Model.evaluate`."""
    scores = evaluate_model(model, find_set(data), rerank)
    with_times = scores.pop("with_times", None)
    rows = {"looks": scores} | ({"with_times": scores | with_times} if with_times else {})
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("ranking")


def evaluate_model(model: "Model", found: Listing, rerank: bool = False) -> dict[str, Any]:
    """The keys are those of a project's metrics/scores.json, and so is the test split."""
    manifest = build_manifest(found)
    if not is_scorable(split_counts(manifest)):
        raise InputError(
            f"{found.root} has no query and gallery with identities, nor ten identities to hold some out of. "
            "`clepr inspect` shows what it has; see also --folders and --pattern."
        )
    test = manifest[manifest.split != "train"]
    pairs_to_score(test[test.split == "query"], test[test.split == "gallery"])  # so that it fails before the long work
    if (found.table.split == "").all():
        log.info(f"The set has no split, so a fifth of its identities are scored: {len(test):,} images.")
    seen = seen_in_training(manifest)
    batches = decode_batches([os.path.join(found.root, path) for path in test.path], model.size, 256)
    test = test.assign(picture=[each for pixels in batches for each in picture_hashes(pixels)])
    for warning in (*found.warnings, *([flattery_warning(seen)] if seen else [])):
        log.warning(warning)
    embeddings = model.embed([os.path.join(found.root, path) for path in test.path])
    scores = score_rows(test, embeddings, rerank=rerank)
    skipped = {"queries_without_match": scores.skipped} if scores.skipped else {}
    return scores.in_percent() | scores_with_times(test, embeddings, model.travel_times, rerank) | skipped | seen
