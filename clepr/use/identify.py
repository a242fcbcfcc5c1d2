"""Name each query as one of some known identities, or as a stranger."""

import numpy as np
import pandas as pd

from clepr.common.errors import InputError
from clepr.common.progress import log
from clepr.labels.probability import DECIMALS, LIKELY
from clepr.use.gallery import Images, open_gallery
from clepr.use.known import identities_of
from clepr.use.lazy_model import AnyModel


def identify(model: AnyModel, query: Images, known: Images, least: float = LIKELY, times: bool = True) -> pd.DataFrame:
    """See `Model.identify`."""
    if not 0 <= least <= 1:
        raise InputError("`least` is a probability, from 0 to 1.")
    queries, images = open_gallery(model, query), open_gallery(model, known)
    if "namer" not in vars(images):
        identities_of(images.table, images.root, images.is_listed)  # so that it fails before the long work
        images.drop_changed()
    queries.drop_changed()
    namer, names = images.namer
    if namer.strangers.are_too_few:
        log.warning("Too few are known to show what a stranger is like, so only very close matches are named.")
    found, probabilities = namer.name(queries.timed_like(images, times))
    probabilities = probabilities.astype(float).round(DECIMALS)
    texts = {"query": queries.table.path, "identity": np.where(probabilities >= least, names[found], "")}
    return pd.DataFrame(texts, dtype=object).assign(probability=probabilities)
