"""A run's feature files to its scores."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clepr.common.files import read_json, write_json
from clepr.common.progress import log
from clepr.data.manifest import flattery_warning, seen_in_training
from clepr.data.prepared import Prepared
from clepr.evaluation.ranking import Scores, score_rows, scores_with_times
from clepr.evaluation.verdict import Verdict
from clepr.labels.travel_times import TravelTimes
from clepr.models.feature_file import read_features

NO_TEST_SPLIT = "No mAP: the target has no labelled query and gallery."
WORSE_ON_TEST = (
    "On the test split, the adapted model scores below the network that it started from. "
    "Test images never choose the model. To use that network, set `method` to source_only."
)
LABEL_FREE = ["clusters", "kept_share", "cameras_per_cluster", "stability"]


def score_features(data: Prepared, folder: Path) -> Scores:
    return score_rows(*_test_split(data, folder))


def _test_split(data: Prepared, folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    embeddings = [read_features(folder / f"{split}.npz").embeddings for split in ("query", "gallery")]
    return data.manifest[data.manifest.split != "train"], np.concatenate(embeddings)


def evaluate_run(
    sets: tuple[Prepared, Prepared], run_folder: Path, scores_path: Path, before: Path | None = None
) -> None:
    """Write the short scores that DVC compares, and the run's whole record for the report."""
    source, target = sets
    scores: dict[str, Any] = {}
    cmc = {}
    run = read_json(run_folder / "training" / "run.json")
    verdict = Verdict(**run["adapting"]) if run.get("adapting") else None
    if target.has_test:
        after = score_features(target, run_folder / "features")
        scores, cmc["after"] = dict(after.in_percent()), after.cmc.tolist()
        travel_times = TravelTimes.from_json(run.get("travel_times"))
        scores |= scores_with_times(*_test_split(target, run_folder / "features"), travel_times)
        if before:
            unadapted = score_features(target, before)
            scores["before"], cmc["before"] = unadapted.in_percent(), unadapted.cmc.tolist()
        if after.skipped:
            scores["queries_without_match"] = after.skipped
        was = f" (before: {scores['before']['mAP']})" if before else ""
        log.info(f"mAP {scores['mAP']}{was}, rank-1 {scores['rank1']}")
        if before and verdict and verdict.model == "adapted" and scores["mAP"] < scores["before"]["mAP"]:
            scores["note"] = WORSE_ON_TEST
            log.info(WORSE_ON_TEST)
        if timed := scores.get("with_times"):
            log.info(f"With times: mAP {timed['mAP']}, rank-1 {timed['rank1']}")
        if seen := seen_in_training(target.manifest, source.split("train").manifest):
            scores |= seen
            log.warning(flattery_warning(seen))
    else:
        curves = pd.read_csv(run_folder / "training" / "curves.csv")
        last = curves.tail(1).filter(LABEL_FREE).dropna(axis=1).to_dict("records")
        scores = {"note": NO_TEST_SPLIT} | (last[0] if last else {})
        log.info(NO_TEST_SPLIT)
    if verdict:
        scores["adapting"] = verdict.to_json()
        (log.warning if verdict.verdict == "harmed" else log.info)(str(verdict))
    if source.has_test:
        scores["source"] = score_features(source, run_folder / "features" / "source").in_percent()
    roles = {"source": source, "target": target}
    for role, data in roles.items():
        if data.summary["differences"]:
            scores[f"{role}_differs"] = "; ".join(data.summary["differences"])
    summaries = {role: data.summary | {"size": data.size} for role, data in roles.items()}
    record = run | {"sets": summaries, "scores": scores, "cmc": cmc}
    write_json(run_folder / "result.json", record)
    write_json(scores_path, scores)
