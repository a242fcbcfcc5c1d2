"""All that clepr asks of faiss, on NumPy arrays.

On macOS, torch and faiss each bring an OpenMP runtime, and a process with both crashes. So this file never imports
torch, and there the work is done by a process of its own.
"""

import math
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from clepr.common.threads import blocks

NEEDS_OWN_PROCESS = sys.platform == "darwin"
ITERATIONS = 20
GPU_SCRATCH = 2**28  # bytes; faiss would take 1.5 GiB
PROBES = 16
WORKER = (
    "import pickle, sys; work, values = pickle.load(sys.stdin.buffer); pickle.dump(work(*values), sys.stdout.buffer)"
)


def safely[T](work: Callable[..., T], *values: object) -> T:
    """Call one of the functions below."""
    return in_own_process(work, *values) if NEEDS_OWN_PROCESS else work(*values)


def in_own_process[T](work: Callable[..., T], *values: object) -> T:
    order = pickle.dumps((work, values))
    return pickle.loads(subprocess.check_output([sys.executable, "-c", WORKER], input=order))


def lloyd(points: np.ndarray, clusters: int, seed: int, gpu: int | None) -> tuple[np.ndarray, np.ndarray]:
    """k-means: each point's cluster, and the centres. It uses the GPU with that number, if faiss has GPU code."""
    import faiss

    dimensions = points.shape[1]
    index: Any = faiss.IndexFlatL2(dimensions)
    if gpu is not None and faiss.get_num_gpus() > gpu:
        resources = faiss.StandardGpuResources()
        resources.setTempMemory(GPU_SCRATCH)
        index = faiss.index_cpu_to_gpu(resources, gpu, index)
    clustering: Any = faiss.Clustering(dimensions, clusters)
    clustering.niter, clustering.seed, clustering.min_points_per_centroid = ITERATIONS, seed, 1
    clustering.train(points, index)
    return index.search(points, 1)[1][:, 0], faiss.vector_to_array(clustering.centroids).reshape(clusters, dimensions)


def nearest_by_index(queries: np.ndarray, base: np.ndarray, k: int, probes: int = PROBES) -> np.ndarray:
    """Most of each query's `k` nearest rows of `base`, with -1 where too few were found."""
    import faiss

    cells = 2 * math.isqrt(len(base))
    index: Any = faiss.index_factory(base.shape[1], f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid = 64
    index.train(base)
    index.add(base)
    index.nprobe = probes
    # Queries of one cell in a row scan the same vectors, which then stay in the cache.
    order = np.argsort(index.quantizer.assign(queries, 1)[:, 0], kind="stable")
    found = np.empty((len(queries), k), np.int64)
    for block in blocks(len(order), 2**16):
        found[order[block]] = index.search(queries[order[block]], k)[1]
    return found
