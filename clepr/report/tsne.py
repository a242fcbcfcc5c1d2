"""t-SNE of a few test identities (CLEPR's Figs. 12 to 15)."""

import warnings
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.markers import MarkerStyle
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE

from clepr.models.feature_file import read_features
from clepr.report.results import Result, task_name
from clepr.report.style import COLOURS, MARKERS, Drawing, panels

COUNTS = (5, 10, 20, 30)
IMAGES_PER_IDENTITY = 30


def tsne_figure(result: Result) -> Drawing | None:
    if "mAP" not in result.record["scores"]:
        return None
    splits = {split: read_features(result.folder / "features" / f"{split}.npz") for split in ("query", "gallery")}
    test = pd.concat([each.table.assign(split=split) for split, each in splits.items()], ignore_index=True)
    embeddings = np.concatenate([each.embeddings for each in splits.values()])
    identities = np.random.default_rng(0).permutation(
        test.identity[(test.split == "query") & (test.identity != "")].unique()
    )
    counts = sorted({min(count, len(identities)) for count in COUNTS})
    across = min(len(counts), 2)
    figure, grid = panels(-(-len(counts) // across), across, 5, 4.2)
    for axes in grid.flat[len(counts) :]:
        axes.remove()
    for axes, count in zip(grid.flat, counts, strict=False):
        members = [test.index[test.identity == identity][:IMAGES_PER_IDENTITY] for identity in identities[:count]]
        _draw(axes, embeddings[np.concatenate(members)], np.repeat(np.arange(count), list(map(len, members))))
    caption = (
        f"{task_name(result.task)}, {result.title}: k random test identities, clustered by k-means. "
        "Shape is the true identity, and colour the cluster."
    )
    return Drawing(f"{result.task[0]}_to_{result.target}", caption, figure)


def _draw(axes: Any, embeddings: np.ndarray, identities: np.ndarray) -> None:
    count = identities.max() + 1
    with warnings.catch_warnings(action="ignore"):  # of equal points, in a collapsed model
        clusters = KMeans(count, n_init=5, random_state=0).fit_predict(embeddings)
        points = TSNE(
            perplexity=min(30, len(embeddings) / 4), init="random", max_iter=500, random_state=0
        ).fit_transform(embeddings)
    # Eight safe colours are too few, so each also comes darker and lighter.
    safe = np.array([to_rgb(colour) for colour in COLOURS])
    palette = np.concatenate([safe, safe * 0.55, safe * 0.5 + 0.5, safe * 0.25])
    for identity in range(count):
        own = identities == identity
        axes.scatter(
            *points[own].T, c=palette[clusters[own]], marker=_shape(identity), s=48, linewidths=0.3, edgecolors="#333"
        )
    axes.set(title=f"k = {count}", xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#cccccc")


def _shape(identity: int) -> Any:
    if identity < len(MARKERS):
        return MARKERS[identity]
    letter = TextPath((0, 0), ascii_uppercase[identity - len(MARKERS)], prop=FontProperties(weight="bold"))
    return MarkerStyle(letter.transformed(Affine2D().translate(*-letter.get_extents().get_points().mean(0))))
