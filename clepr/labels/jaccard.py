"""The k-reciprocal Jaccard distance (Zhong et al. 2017), with nothing N×N."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from clepr.common.errors import InputError
from clepr.common.threads import blocks, in_threads
from clepr.labels.evidence import Evidence
from clepr.labels.neighbours import neighbours, pair_similarities

ROWS_PER_BLOCK = 1024
PAIRS_PER_BLOCK = 2**16
STRANGER = 20  # a camera's neighbour of this rank is taken to be someone else


def jaccard_graph(features: Any, k1: int = 30, k2: int = 6, radius: float = 0.65) -> sparse.csr_matrix:
    """The Jaccard distances up to `radius` between the rows of `features`, zeros included.

    Fit for `sklearn.cluster.DBSCAN(eps, metric="precomputed")` with `eps` up to `radius`.
    """
    if not isinstance(features, Tensor):
        features = torch.from_numpy(np.require(features, np.float32, ["C", "W"]))
    if features.ndim != 2 or not features.numel() or not features.sum(1).isfinite().all():
        raise InputError("`features` must be a table of finite numbers, with one row for each image.")
    if k1 < 1 or k2 < 1 or not 0 <= radius < 1:
        raise InputError("`k1` and `k2` must be at least 1, and `radius` at least 0 and below 1.")
    features = F.normalize(features.detach().float(), dim=1)
    return _reciprocal_graph(features, neighbours(features, max(k1, k2)), k1, k2, radius)


def evidence_jaccard_graph(evidence: Evidence, k1: int, k2: int, radius: float) -> sparse.csr_matrix:
    """The same, where the neighbours are those with the most evidence."""
    rows = np.arange(len(evidence))
    ranked = np.hstack([rows[:, None], evidence.nearest_others(rows, max(k1, k2) - 1)])
    return _reciprocal_graph(evidence.looks, ranked, k1, k2, radius)


def _reciprocal_graph(features: Tensor, ranked: np.ndarray, k1: int, k2: int, radius: float) -> sparse.csr_matrix:
    close = _mutual(_links(ranked[:, :k1]))
    closer = _mutual(_links(ranked[:, : min(k1, round(k1 / 2) + 1)]))
    return _distances(features, _widened(close, closer), _links(ranked[:, :k2]), radius)


def camera_jaccard_graph(
    evidence: Evidence, within: tuple[int, int], across: tuple[int, int], radius: float
) -> sparse.csr_matrix:
    """CA-Jaccard (Chen et al. 2024): (k1, k2) neighbours are found apart within the camera and across."""
    inside = np.full((len(evidence), max(within)), -1)
    outside = np.full((len(evidence), max(across)), -1)
    for own, others in evidence.by_camera():
        for table, found in (
            (inside, _like_the_nearest(evidence, own, max(within))),
            (outside, evidence.nearest(own, others, max(across))),
        ):
            table[own, : found.shape[1]] = found
    close, averaged = (_links(np.hstack([inside[:, :a], outside[:, :b]])) for a, b in zip(within, across, strict=True))
    return _distances(evidence.looks, _mutual(close), averaged, radius)


def _like_the_nearest(evidence: Evidence, rows: np.ndarray, k: int) -> np.ndarray:
    """Each of `rows` and its nearest among them, with -1 for those that are more like a stranger than like the nearest.

    So one k serves cameras that saw an identity twice, and those that saw it ten times.
    """
    others = evidence.nearest_others(rows, max(k, STRANGER) - 1)
    if others.shape[1] >= 2:
        scores = evidence.of_pairs(rows, others)
        halfway = scores[:, [0, -1]].mean(1, keepdims=True)
        others = np.where(scores >= halfway - 1e-6, others, -1)
    return np.hstack([rows[:, None], others[:, : k - 1]])


def _links(ranked: np.ndarray) -> sparse.csr_matrix:
    is_found = ranked >= 0
    starts = np.concatenate([[0], is_found.sum(1).cumsum()])
    return sparse.csr_matrix((np.ones(starts[-1], np.float32), ranked[is_found], starts), (len(ranked),) * 2)


def _mutual(links: sparse.csr_matrix) -> sparse.csr_matrix:
    return links.multiply(links.T).tocsr()


def _widened(close: sparse.csr_matrix, closer: sparse.csr_matrix) -> sparse.csr_matrix:
    """R(i), and each H(j) of which more than two thirds lies in R(i), for j in R(i)."""
    sizes = np.diff(closer.indptr)

    def widen(block: slice) -> sparse.csr_matrix:
        own = close[block]
        shared = (own @ closer).multiply(own).tocsr()  # `closer` is symmetric
        shared.data = (3 * shared.data > 2 * sizes[shared.indices]).astype(np.float32)
        shared.eliminate_zeros()
        return own + shared @ closer

    return sparse.vstack(list(in_threads(widen, blocks(close.shape[0], ROWS_PER_BLOCK))), "csr")


def _distances(
    features: Tensor, support: sparse.csr_matrix, averaged: sparse.csr_matrix, radius: float
) -> sparse.csr_matrix:
    support.sort_indices()
    support.data = np.exp(2 * pair_similarities(features, support) - 2)
    weights = _rows_summing_to_one(averaged) @ _rows_summing_to_one(support)  # V
    weights.sort_indices()
    return _close_pairs(weights, radius)


def _rows_summing_to_one(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    matrix.data /= np.repeat(np.add.reduceat(matrix.data, matrix.indptr[:-1]), np.diff(matrix.indptr))
    return matrix


def _close_pairs(weights: sparse.csr_matrix, radius: float) -> sparse.csr_matrix:
    """1 − S/(2 − S), with S = Σ min(V_i, V_j). As min(a, b) ≤ √(ab), a sparse product rules out most pairs."""
    count = weights.shape[0]
    least_overlap = 2 * (1 - radius) / (2 - radius)
    roots = sparse.csr_matrix((np.sqrt(weights.data), weights.indices, weights.indptr), weights.shape)
    transposed = roots.T.tocsr()

    def pairs_above_diagonal(block: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bound = roots[block] @ transposed
        places = np.flatnonzero(bound.data >= least_overlap - 1e-5)
        rows = (np.searchsorted(bound.indptr, places, "right") - 1 + block.start).astype(np.int32)
        columns = bound.indices[places]
        rows, columns = rows[rows < columns], columns[rows < columns]
        overlap = np.empty(len(rows), np.float32)
        for part in blocks(len(rows), PAIRS_PER_BLOCK):
            overlap[part] = weights[rows[part]].minimum(weights[columns[part]]).sum(1).A1
        distance = (1 - overlap / (2 - overlap)).clip(0)
        near = distance <= radius
        return rows[near], columns[near], distance[near]

    found = in_threads(pairs_above_diagonal, blocks(count, ROWS_PER_BLOCK))
    rows, columns, distances = map(np.concatenate, zip(*found, strict=True))
    own = np.arange(count, dtype=np.int32)
    # From coordinates, because sparse arithmetic would drop the zeros.
    coordinates = np.concatenate([rows, columns, own]), np.concatenate([columns, rows, own])
    values = np.concatenate([distances, distances, np.zeros(count, np.float32)])
    return sparse.csr_matrix((values, coordinates), (count, count))
