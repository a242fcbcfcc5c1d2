"""mAP and CMC, in blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from clepr.common.errors import InputError
from clepr.common.threads import blocks

SCORES_PER_BLOCK = 2**25
RANKS = 50


@dataclass(frozen=True)
class Scores:
    mAP: float
    cmc: np.ndarray  # cmc[k - 1] is rank-k, up to rank 50
    average_precisions: np.ndarray  # of each query; NaN where it has no true match

    @property
    def skipped(self) -> int:
        return int(np.isnan(self.average_precisions).sum())

    def in_percent(self) -> dict[str, float]:
        values = {"mAP": self.mAP} | {f"rank{k}": self.cmc[k - 1] for k in (1, 5, 10)}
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
    same, true = matches(len(query), len(gallery), query_ids, gallery_ids, query_cameras, gallery_cameras)
    precisions = np.full(len(query), np.nan)
    first_ranks = np.zeros(len(query), np.int64)
    copies, originals = _copies(gallery)
    for block in blocks(len(query), max(SCORES_PER_BLOCK // len(gallery), 64)):
        for row, similarity in enumerate(query[block] @ gallery.T, block.start):
            if len(true[row]):
                similarity[copies] = similarity[originals]
                hits = -np.sort(-similarity[true[row]])
                similarity[same[row]] = -np.inf
                wrong = np.sort(similarity[similarity >= hits[-1]])
                found = np.arange(1, len(hits) + 1)
                ranks = found + len(wrong) - np.searchsorted(wrong, hits)
                precisions[row], first_ranks[row] = (found / ranks).mean(), ranks[0]
    scored = first_ranks[first_ranks > 0]
    return Scores(float(np.nanmean(precisions)), (scored[:, None] <= np.arange(1, RANKS + 1)).mean(0), precisions)


def matches(
    queries: int, gallery: int, query_ids: Any, gallery_ids: Any, query_cameras: Any, gallery_cameras: Any
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each query, the gallery's rows of its identity, and those of them that count as true matches."""
    own_ids, other_ids = _one_numbering(query_ids, gallery_ids, queries, gallery, "ids")
    order = np.argsort(other_ids, kind="stable")
    starts, stops = (np.searchsorted(other_ids[order], own_ids, side) for side in ("left", "right"))
    same = [order[start:stop] for start, stop in zip(starts, stops, strict=True)]
    if not any(map(len, same)):
        raise InputError("No query can be scored: none of the queries' identities is in the gallery.")
    if query_cameras is None and gallery_cameras is None:
        return same, same
    own, others = _one_numbering(query_cameras, gallery_cameras, queries, gallery, "cameras")
    true = [rows[others[rows] != camera] for rows, camera in zip(same, own, strict=True)]
    if not any(map(len, true)):
        raise InputError("No query can be scored: every true match has the query's own camera, and those are ignored.")
    return same, true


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


def _one_numbering(own: Any, others: Any, queries: int, gallery: int, what: str) -> tuple[np.ndarray, np.ndarray]:
    """Codes shared by query and gallery. 7, 7.0 and "7" are one label."""
    texts = []
    for side, values, count in (("query", own, queries), ("gallery", others, gallery)):
        labels = np.asarray(values.tolist() if hasattr(values, "tolist") else values, dtype=object)
        if labels.shape != (count,) or pd.isna(labels).any():
            raise InputError(f"`{side}_{what}` must hold one value for each of the {count} rows of `{side}`.")
        texts += [str(int(label) if isinstance(label, float) and label.is_integer() else label) for label in labels]
    codes = pd.factorize(np.array(texts, dtype=object))[0]
    return codes[:queries], codes[queries:]
