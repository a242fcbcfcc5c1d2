"""mAP, mINP and CMC, in blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from clepr.common.errors import InputError
from clepr.common.threads import blocks
from clepr.data.sightings import Sightings
from clepr.evaluation.protocol import Pairs, pairs_to_score, row_of
from clepr.evaluation.reranking import by_shared_neighbours
from clepr.labels.evidence import Evidence
from clepr.labels.travel_times import TravelTimes

SCORES_PER_BLOCK = 2**25
RANKS = 50


@dataclass(frozen=True)
class Scores:
    mAP: float
    cmc: np.ndarray  # cmc[k - 1] is rank-k, up to rank 50
    average_precisions: np.ndarray  # of each query; NaN where it has no true match
    mINP: float  # the mean precision at each query's last true match (Ye et al. 2021)

    @property
    def skipped(self) -> int:
        return int(np.isnan(self.average_precisions).sum())

    def in_percent(self) -> dict[str, float]:
        values = {"mAP": self.mAP} | {f"rank{k}": self.cmc[k - 1] for k in (1, 5, 10)} | {"mINP": self.mINP}
        return {name: round(100 * float(value), 2) for name, value in values.items()}


def score(
    query: Any, gallery: Any, query_ids: Any, gallery_ids: Any, query_cameras: Any = None, gallery_cameras: Any = None
) -> Scores:
    """Rank the gallery by cosine similarity to each query. Scores are fractions.

    Gallery images with the query's identity and camera are ignored, queries with no true match left are
    skipped, and a wrong match that ties with a true one ranks above it.
    """
    query, gallery = _unit_rows(query, "query"), _unit_rows(gallery, "gallery")
    if query.shape[1] != gallery.shape[1]:
        raise InputError(f"`query` has {query.shape[1]} values a row, and `gallery` has {gallery.shape[1]}.")
    by_camera = query_cameras is not None or gallery_cameras is not None
    tables = []
    for side, count, ids, cameras in (
        ("query", len(query), query_ids, query_cameras),
        ("gallery", len(gallery), gallery_ids, gallery_cameras),
    ):
        known = {"identity": _labels(ids, side, "ids", count), "camera": "", "track": "", "picture": ""}
        if by_camera:
            known["camera"] = _labels(cameras, side, "cameras", count)
        tables.append(pd.DataFrame(known, dtype=object))
    return rank(query, gallery, pairs_to_score(tables[0], tables[1], by_camera))


def score_rows(
    manifest: pd.DataFrame, embeddings: np.ndarray, travel_times: TravelTimes | None = None, rerank: bool = False
) -> Scores:
    """Score a manifest's test split. `embeddings` has a unit row for each of the manifest's.

    With `travel_times`, the ranking is that of `clepr search`, which uses the images' times too.
    """
    is_query, is_gallery = (manifest.split.to_numpy() == split for split in ("query", "gallery"))
    query, gallery = _unit_rows(embeddings[is_query], "query"), _unit_rows(embeddings[is_gallery], "gallery")
    pairs = pairs_to_score(manifest[is_query], manifest[is_gallery])
    if not travel_times and not rerank:
        return rank(query, gallery, pairs)
    sightings = Sightings.of(pd.concat([manifest[is_query], manifest[is_gallery]]))
    both = Evidence(torch.from_numpy(np.concatenate([query, gallery])), sightings, travel_times or TravelTimes())
    searched = Evidence(both.looks[len(query) :], sightings[len(query) :], both.travel_times)
    additions = [by_shared_neighbours(both, len(query))] if rerank else []
    if travel_times:
        additions.append(lambda row: searched.beyond_looks_for(sightings[row : row + 1])[0])
    return rank(query, gallery, pairs, lambda row: np.sum([added(row) for added in additions], axis=0))


def scores_with_times(
    manifest: pd.DataFrame, embeddings: np.ndarray, travel_times: TravelTimes, rerank: bool = False
) -> dict[str, Any]:
    """The entry `with_times` of the scores, wherever the test split has times."""
    if (manifest.time == "").all():
        return {}
    return {"with_times": score_rows(manifest, embeddings, travel_times, rerank).in_percent()}


def rank(
    query: np.ndarray, gallery: np.ndarray, pairs: Pairs, beyond_looks: Callable[[int], np.ndarray] | None = None
) -> Scores:
    """`beyond_looks` gives, for a query's row, what to add to its cosine with each image of the gallery."""
    precisions, last_precisions = np.full((2, len(query)), np.nan)
    first_ranks = np.zeros(len(query), np.int64)
    copies, originals = _copies(gallery)
    for block in blocks(len(query), max(SCORES_PER_BLOCK // len(gallery), 64)):
        for row, similarity in enumerate(query[block] @ gallery.T, block.start):
            if len(true := row_of(pairs.true, row)):
                similarity[copies] = similarity[originals]
                if beyond_looks:
                    similarity += beyond_looks(row)
                hits = -np.sort(-similarity[true])
                similarity[true] = similarity[row_of(pairs.ignored, row)] = -np.inf
                wrong = np.sort(similarity[similarity >= hits[-1]])
                found = np.arange(1, len(hits) + 1)
                ranks = found + len(wrong) - np.searchsorted(wrong, hits)
                precisions[row], first_ranks[row] = (found / ranks).mean(), ranks[0]
                last_precisions[row] = len(hits) / ranks[-1]
    scored = first_ranks[first_ranks > 0]
    cmc = (scored[:, None] <= np.arange(1, RANKS + 1)).mean(0)
    return Scores(float(np.nanmean(precisions)), cmc, precisions, float(np.nanmean(last_precisions)))


def _copies(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows equal to an earlier one, and those. A matrix product may round them apart, which would hide a tie."""
    seen: dict[int, int] = {}
    first = np.array([seen.setdefault(hash(row.tobytes()), number) for number, row in enumerate(rows)])
    copies = np.flatnonzero(first != np.arange(len(rows)))
    return copies, first[copies]


def _unit_rows(values: Any, name: str) -> np.ndarray:
    try:
        rows = np.asarray(values.detach().cpu().float() if hasattr(values, "detach") else values, np.float32)
    except (TypeError, ValueError):
        rows = np.empty(0, np.float32)
    if rows.ndim != 2 or not rows.size or not np.isfinite(norms := np.einsum("ij,ij->i", rows, rows)).all():
        raise InputError(f"`{name}` must be a table of finite numbers, with one row for each image.")
    return rows if np.allclose(norms, 1, 0, 1e-6) else rows / np.sqrt(norms).clip(1e-12)[:, None]


def _labels(values: Any, side: str, what: str, count: int) -> list[str]:
    """As text that is never empty. 7, 7.0 and "7" are one label."""
    labels = np.asarray(values.tolist() if hasattr(values, "tolist") else values, dtype=object)
    if labels.shape != (count,) or pd.isna(labels).any():
        raise InputError(f"`{side}_{what}` must hold one value for each of the {count} rows of `{side}`.")
    return [f"#{int(label) if isinstance(label, float) and label.is_integer() else label}" for label in labels]
