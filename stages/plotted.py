"""The files that `dvc plots` draws. `finetune` writes them after each epoch, so that they can be watched.

They are `evaluate`'s outputs, which it writes once more: an uncached output would cost `finetune` its run cache.
"""

import io

import pandas as pd

from clepr.common.files import write_text
from clepr.stages import paths


def write_plotted(curves_csv: str, loss_terms: list[str]) -> None:
    """DVC draws a plot for each file in the losses' folder, so a method gets those of its own terms and no others."""
    write_text(paths.PLOTTED_CURVES, curves_csv)
    curves = pd.read_csv(io.StringIO(curves_csv), dtype=str)
    files = {paths.PLOTTED_LOSSES / f"{term}.tsv": term for term in ("loss", *loss_terms)}
    for path, term in files.items():
        write_text(path, curves[["epoch", term]].to_csv(sep="\t", index=False, lineterminator="\n"))
    for path in set(paths.PLOTTED_LOSSES.rglob("*.tsv")) - files.keys():  # another method's
        path.unlink()
