"""Find each query's nearest images in a gallery."""

import torch  # noqa: F401, I001  before faiss, so that both use torch's OpenMP and CUDA libraries
import faiss
import numpy as np
import pandas as pd

from clepr.models.feature_file import StoredFeatures


def search(queries: StoredFeatures, gallery: StoredFeatures, top: int) -> pd.DataFrame:
    """`query`, `rank`, `match`, `similarity`. The search is exact."""
    top = min(top, len(gallery.paths))  # faiss would pad with -1
    similarities, rows = faiss.knn(queries.embeddings, gallery.embeddings, top, faiss.METRIC_INNER_PRODUCT)
    return pd.DataFrame(
        {
            "query": pd.Series([path for path in queries.paths for _ in range(top)], dtype=object),
            "rank": np.tile(np.arange(1, top + 1), len(rows)),
            "match": pd.Series([gallery.paths[row] for row in rows.ravel()], dtype=object),
            "similarity": similarities.ravel().clip(-1, 1),
        }
    )
