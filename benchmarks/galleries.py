"""`search` and `group` on large galleries of random embeddings, in clusters of 16."""

import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.embeddings import clustered
from benchmarks.measure import Measured, timed
from clepr.evaluation.label_quality import pairwise
from clepr.labels.probability import Calibration
from clepr.labels.travel_times import Route, TravelTimes
from clepr.models.feature_file import StoredFeatures
from clepr.use.gallery import Gallery
from clepr.use.partition import find_groups
from clepr.use.search import search

CAMERAS, FRAMES, REPEATS = "abcdef", 4, 15
EDGES = np.linspace(-300, 300, 100).round(3) + 0.001
ROUTES = [Route(start, end, EDGES.tolist(), [-2, *[1] * 99, -2]) for start in CAMERAS for end in CAMERAS if start < end]
MODEL: Any = SimpleNamespace(
    fingerprint="", threshold=0.5, travel_times=TravelTimes(tuple(ROUTES), 0.11), calibration=Calibration()
)


def stored(looks: np.ndarray, **known: np.ndarray) -> StoredFeatures:
    columns = {name: values.astype(str).tolist() for name, values in known.items()}
    return StoredFeatures.of(columns, list(map(str, range(len(looks)))), looks, "")


def searching(count: int, dimensions: int) -> Iterator[Measured]:
    features = stored(clustered(count, dimensions)[0].numpy())
    gallery = Gallery(MODEL, features)
    for queries in (1, 100):
        asked = Gallery(MODEL, features[np.arange(queries)])
        search(MODEL, asked, gallery)
        seconds = timed(partial(search, MODEL, asked, gallery), 5) / queries
        yield Measured(f"search, {count:,} × {dimensions}, each of {queries} queries", seconds)


def against_faiss(count: int, dimensions: int) -> Iterator[Measured]:
    """In CPU time, and by turns, so that another process on the machine slows both alike."""
    import faiss

    looks = clustered(count, dimensions)[0].numpy()
    index: Any = faiss.IndexFlatIP(dimensions)
    index.add(looks)
    tracks = np.arange(count) // FRAMES
    seen = {
        "camera": np.array(list(CAMERAS))[tracks % len(CAMERAS)],
        "time": np.random.default_rng(0).permutation(count),
    }
    for name, known in {"stills": {}, "with times": seen, "with times and tracks": seen | {"track": tracks}}.items():
        features = stored(looks, **known)
        gallery, asked = Gallery(MODEL, features), features[np.arange(1)]
        loading = _cpu_seconds(partial(search, MODEL, Gallery(MODEL, asked), gallery))
        turns = [
            (
                _cpu_seconds(partial(search, MODEL, Gallery(MODEL, asked), gallery)),
                _cpu_seconds(partial(index.search, looks[:1], 10)),
            )
            for _ in range(REPEATS)
        ]
        ours, bare = np.median(turns, 0)
        note = f"{ours / bare:.2f} times faiss's {bare:.3f} s; the first query takes {loading:.1f} s"
        yield Measured(f"one query, {count:,} × {dimensions}, {name}", ours, note)


def grouping(counts: tuple[int, ...], dimensions: int) -> Iterator[Measured]:
    """In CPU time. An index takes over from the exact search at 50,000."""
    for count in counts:
        looks, truth = clustered(count, dimensions)
        started = _cpu_time()
        groups = find_groups(looks.numpy(), None)
        note = "precision {:.3f}, recall {:.3f}".format(*pairwise(groups, truth))
        yield Measured(f"group, {count:,} × {dimensions}", _cpu_time() - started, note)


def _cpu_time() -> float:
    """With that of the processes which this one has waited for."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = _cpu_time()
    work()
    return _cpu_time() - started
