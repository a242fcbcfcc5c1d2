"""Score a prepared set's test split."""

import numpy as np
import pandas as pd

from clepr.evaluation.ranking import Scores, matches, score


def protocol(query: pd.DataFrame, gallery: pd.DataFrame) -> tuple[pd.Series, ...]:
    """Identities and cameras, as `score` takes them.

    With one camera or none, each file counts as its own camera, so only the query's own file is ignored.
    """
    view = "camera" if len({*query.camera, *gallery.camera}) > 1 else "hash"
    return query.identity, gallery.identity, query[view], gallery[view]


def check_scorable(query: pd.DataFrame, gallery: pd.DataFrame) -> None:
    matches(len(query), len(gallery), *protocol(query, gallery))


def score_rows(manifest: pd.DataFrame, embeddings: np.ndarray) -> Scores:
    """`embeddings` has one row for each of the manifest's."""
    is_query, is_gallery = (manifest.split.to_numpy() == split for split in ("query", "gallery"))
    return score(embeddings[is_query], embeddings[is_gallery], *protocol(manifest[is_query], manifest[is_gallery]))


def rows_to_score(manifest: pd.DataFrame, most: int | None = None) -> np.ndarray:
    """The test split's rows, or those of as many identities as make about `most` images."""
    test = manifest[manifest.split != "train"]
    if most is None or len(test) <= most:
        return test.index.to_numpy()
    query, gallery = (test[test.split == split] for split in ("query", "gallery"))
    _, true = matches(len(query), len(gallery), *protocol(query, gallery))
    identities = query.identity[[len(rows) > 0 for rows in true]].unique()  # in hash order, so at random
    sizes = test.identity.value_counts()[identities]
    return test.index[test.identity.isin(sizes.index[sizes.cumsum() - sizes < most])].to_numpy()
