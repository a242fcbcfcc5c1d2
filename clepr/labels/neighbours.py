"""Nearest neighbours among unit vectors, in blocks."""

import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from clepr.common.hardware import fast_dtype
from clepr.common.threads import blocks
from clepr.labels.faiss_work import nearest_by_index, safely

SCORES_PER_BLOCK = {"cpu": 2**24, "cuda": 2**28}
MOST_EXACT_PAIRS = 200_000**2  # on a CPU; past it an index finds most neighbours, not all
LARGE_GALLERY = 100_000
BFLOAT16_ERROR = 2**-7


def neighbours(features: Tensor, k: int) -> np.ndarray:
    """(n, min(k, n)): each row's nearest rows, itself first even among duplicates."""
    return itself_first(nearest(features, features, k))


def itself_first(found: np.ndarray) -> np.ndarray:
    """Puts each row before the nearest rows that were `found` for it. Among duplicates it may not have found itself."""
    own = np.arange(len(found))[:, None]
    others = np.take_along_axis(found, np.argsort(found == own, axis=1, kind="stable"), axis=1)
    return np.concatenate([own, others[:, :-1]], axis=1)


def nearest(queries: Tensor, base: Tensor, k: int) -> np.ndarray:
    """(queries, min(k, base)): rows of `base`, nearest first. An index pads short rows with -1."""
    k = min(k, len(base))
    if base.device.type == "cpu":
        if len(queries) * len(base) > MOST_EXACT_PAIRS:
            return safely(nearest_by_index, queries.numpy(), base.numpy(), k)
        if fast_dtype(base.device) == torch.bfloat16 and len(base) > 32 * k:
            return _nearest_through_bfloat16(queries, base, k).numpy()
    return highest_products(queries, base, k)[1].cpu().numpy()


def pair_similarities(features: Tensor, pairs: sparse.csr_matrix) -> np.ndarray:
    """The product of the two rows of `features` for each entry of `pairs`, whose indices are sorted."""
    starts, columns = (torch.from_numpy(part).to(features.device).long() for part in (pairs.indptr, pairs.indices))
    return _sampled_products(features, features, starts, columns).cpu().numpy()


def _sampled_products(queries: Tensor, base: Tensor, starts: Tensor, columns: Tensor) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # "sparse tensors are in beta"
        shape = (len(queries), len(base))
        pattern = torch.sparse_csr_tensor(starts, columns, base.new_zeros(len(columns)), shape)
        return torch.sparse.sampled_addmm(pattern, queries, base.T).values()


def highest_products(
    queries: Tensor, base: Tensor, k: int, excluded: Callable[[slice], Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """Each query's `k` highest products with rows of `base`, and those rows. The search is exact.

    `excluded` gives, for a block of the queries, a mask of the pairs whose product is to be -inf.
    """
    rows = SCORES_PER_BLOCK[base.device.type] // len(base)
    values = queries.new_empty(len(queries), k)
    columns = torch.empty_like(values, dtype=torch.long)
    for block in blocks(len(queries), max(rows, 256)):
        scores = products(queries[block], base)
        if excluded:
            scores.masked_fill_(excluded(block), -torch.inf)
        values[block], columns[block] = top(scores, k)
    return values, columns


def products(queries: Tensor, base: Tensor) -> Tensor:
    """(queries, base). For one query in a large gallery, NumPy's routine takes two thirds of the time of torch's."""
    if len(queries) == 1 and len(base) > LARGE_GALLERY and (base.device.type, base.dtype) == ("cpu", torch.float32):
        return torch.from_numpy(queries.numpy() @ base.numpy().T)
    return queries @ base.T


def top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk`, quicker: the k highest lie in the k sets of columns with the highest maxima, or in the rest."""
    count, width = scores.shape
    depth = math.isqrt(width // k)
    if depth < 4:
        return scores.topk(k)
    sets = width // depth
    maxima = scores[:, : depth * sets].unflatten(1, (depth, sets)).amax(1)
    best_sets = maxima.topk(k, sorted=False).indices
    all_columns = torch.arange(width, device=scores.device)
    members = (best_sets[:, None] + all_columns[: depth * sets : sets, None]).flatten(1)
    columns = torch.cat([members, all_columns[depth * sets :].expand(count, -1)], 1)
    values, places = scores.gather(1, columns).topk(k)
    return values, columns.gather(1, places)


def _nearest_through_bfloat16(queries: Tensor, base: Tensor, k: int) -> Tensor:
    """Candidates in bfloat16, ranked in float32. Rows that rounding could have changed are redone exactly."""
    centre = base.mean(0)
    rough, candidates = highest_products(_lifted(queries - centre, True), _lifted(base - centre, False), 2 * k)
    candidates = candidates.sort().values
    starts = torch.arange(len(queries) + 1) * 2 * k
    exact, places = _sampled_products(queries, base, starts, candidates.flatten()).view(-1, 2 * k).topk(k)
    found = candidates.gather(1, places)
    # For unit vectors, minus half the squared distance is the similarity less 1.
    unsure = exact[:, -1] - 1 <= rough[:, -1].float() * (1 - BFLOAT16_ERROR)
    found[unsure] = highest_products(queries[unsure], base, k)[1]
    return found


def _lifted(vectors: Tensor, is_query: bool) -> Tensor:
    """Vectors whose products are minus half the squared distances.

    bfloat16 rounds in proportion to a value, so near neighbours are then told apart best.
    """
    rounded = vectors.bfloat16()
    half_square = torch.linalg.vector_norm(rounded, dim=1, keepdim=True, dtype=torch.float32) ** 2 / -2
    high = half_square.bfloat16()
    norm = [high, (half_square - high).bfloat16()]
    ones = [torch.ones_like(high)] * 2
    lifted = torch.cat([rounded, *(norm + ones if is_query else ones + norm)], 1)
    return F.pad(lifted, (0, -lifted.shape[1] % 16))
