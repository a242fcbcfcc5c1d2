"""Which pairs of a query and a gallery count, and how a set's test split is scored."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from clepr.common.errors import InputError


class Pairs(NamedTuple):
    """Each is (queries, gallery), and sparse."""

    true: sparse.csr_array  # the matches to be found
    ignored: sparse.csr_array  # these count neither for the model nor against it


def pairs_to_score(query: pd.DataFrame, gallery: pd.DataFrame, by_camera: bool | None = None) -> Pairs:
    """Ignored are copies of the query, its own track, and its identity in its own camera.

    The last rule would leave no match at all with one camera, so by default it needs two or more.
    """
    if by_camera is None:
        by_camera = len({*query.camera, *gallery.camera}) > 1
    same_one = _sharing(query, gallery, "identity")
    if not same_one.nnz:
        raise InputError("No query can be scored: none of the queries' identities is in the gallery.")
    ignored = _sharing(query, gallery, "picture") + _sharing(query, gallery, "track", "camera")
    if by_camera:
        ignored += _sharing(query, gallery, "identity", "camera")
    if not (true := same_one > ignored).nnz:
        raise InputError(
            "No query can be scored: every true match has the query's own camera or track, or is a copy of it, "
            "and those are ignored."
        )
    return Pairs(true, ignored)


def _sharing(query: pd.DataFrame, gallery: pd.DataFrame, known: str, *others: str) -> sparse.csr_array:
    """The pairs that agree in those columns, of which the first must not be empty."""
    both = pd.concat([query[[known, *others]], gallery[[known, *others]]], ignore_index=True)
    keys = both.groupby([known, *others], sort=False).ngroup().to_numpy()
    rows = np.flatnonzero(both[known] != "")
    members = sparse.csr_array((np.ones(len(rows), bool), (rows, keys[rows])), shape=(len(both),) * 2)
    return (members[: len(query)] @ members[len(query) :].T).tocsr()


def row_of(pairs: sparse.csr_array, query: int) -> np.ndarray:
    """The gallery's rows that are paired with one query."""
    return pairs.indices[pairs.indptr[query] : pairs.indptr[query + 1]]


def rows_to_score(manifest: pd.DataFrame, most: int | None = None) -> np.ndarray:
    """The test split's rows, or those of as many identities as make about `most` images."""
    test = manifest[manifest.split != "train"]
    if most is None or len(test) <= most:
        return test.index.to_numpy()
    query, gallery = (test[test.split == split] for split in ("query", "gallery"))
    has_match = np.diff(pairs_to_score(query, gallery).true.indptr) > 0
    identities = query.identity[has_match].unique()  # in hash order, so at random
    sizes = test.identity.value_counts()[identities]
    return test.index[test.identity.isin(sizes.index[sizes.cumsum() - sizes < most])].to_numpy()
