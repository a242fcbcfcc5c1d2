"""Whom the known images of `identify` show."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from clepr.common.errors import InputError, some
from clepr.data.levels import NEVER, levels_of
from clepr.data.listing import check_identities

HOW = "Give a CSV with an `identity` column, or a folder with a sub-folder for each identity."


def identities_of(table: pd.DataFrame, root: Path | None, is_listed: bool) -> np.ndarray:
    """The table's, or else the names of the folders just below `root`, which by default holds all its paths.

    A table that `is_listed` by the user, as in a CSV, must give them itself: its folders may be days or cameras.
    """
    if any(table.identity):
        check_identities(table.identity)
        return table.identity.to_numpy()
    if is_listed or any(table.camera):  # a feature file with cameras was made from such a table
        raise InputError(f"The known images have no identities. {HOW}")
    parents = [os.path.dirname(os.path.abspath(path)) for path in table.path]
    folders, depth = [Path(each).parts for each in parents], len((root or Path(os.path.commonpath(parents))).parts)
    if loose := [path for path, parts in zip(table.path, folders, strict=True) if len(parts) <= depth]:
        raise InputError(f"{len(loose):,} known images lie in no identity's folder: {some(loose, 3)}. {HOW}")
    names = [parts[depth] for parts in folders]
    (level,) = levels_of(Counter((name,) for name in names), None)
    if level.looks in NEVER["identity"]:
        raise InputError(f"The folders {some(level.names, 3)} look like {level.looks}, and not like identities. {HOW}")
    return np.array(names, dtype=object)
