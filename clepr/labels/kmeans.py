"""k-means by faiss, and how sure each image's cluster is."""

import math

import faiss
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clepr.common.threads import blocks
from clepr.labels.clustering import dbscan
from clepr.labels.jaccard import jaccard_graph
from clepr.labels.partitions import cluster_sizes

ITERATIONS = 20
FAISS_GPU_CAPABILITIES = ((7, 0), (9, 0))  # of its wheel; on any other GPU it aborts the process


def faiss_can_use(device: torch.device) -> bool:
    oldest, newest = FAISS_GPU_CAPABILITIES
    return (
        device.type == "cuda"
        and not device.index  # faiss takes the first GPU
        and not torch.are_deterministic_algorithms_enabled()
        and oldest <= torch.cuda.get_device_capability(device) <= newest
        and faiss.get_num_gpus() > 0
    )


def kmeans(features: Tensor, clusters: int, seed: int) -> tuple[np.ndarray, Tensor]:
    """Each row's cluster, and the normalised centres."""
    points = np.ascontiguousarray(features.cpu().numpy())
    gpus = int(faiss_can_use(features.device))
    model = faiss.Kmeans(points.shape[1], clusters, niter=ITERATIONS, seed=seed, gpu=gpus, min_points_per_centroid=1)
    model.train(points)
    return model.assign(points)[1], F.normalize(torch.from_numpy(model.centroids), dim=1)


def estimate_clusters(features: Tensor) -> int:
    """The image count over the size of a typical dense cluster, which is taken to lie from 4 to 32."""
    sizes = cluster_sizes(dbscan(jaccard_graph(features, 20, 6, 0.6), 0.6, 4))
    typical = np.clip(np.median(sizes) if len(sizes) else 4, 4, 32)
    return max(2, round(len(features) / typical))


def uncertainty(features: Tensor, centres: Tensor, labels: Tensor, scale: float, peak: float) -> Tensor:
    """u_i = KL(q_i ‖ softmax(scale · f_i · centres)), where q_i has `peak` on the own cluster. Shape (n,)."""
    rest = (1 - peak) / (len(centres) - 1)
    negative_entropy = peak * math.log(peak) + (1 - peak) * math.log(rest)
    result = features.new_empty(len(features))
    for block in blocks(len(features), 2**24 // len(centres)):
        logs = (scale * features[block] @ centres.T).log_softmax(1)
        own = logs.gather(1, labels[block, None])[:, 0]
        result[block] = negative_entropy - (peak - rest) * own - rest * logs.sum(1)
    return result
