"""k-means by faiss, and how sure each image's cluster is."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clepr.common.threads import blocks
from clepr.labels.clustering import dbscan
from clepr.labels.faiss_work import lloyd, safely
from clepr.labels.jaccard import jaccard_graph
from clepr.labels.partitions import cluster_sizes

FAISS_GPU_CAPABILITIES = ((7, 0), (9, 0))  # of its wheel; on any other GPU it aborts the process


def faiss_gpu(device: torch.device) -> int | None:
    """The device's number, if faiss may use it."""
    oldest, newest = FAISS_GPU_CAPABILITIES
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        return None
    return device.index if oldest <= torch.cuda.get_device_capability(device) <= newest else None


def kmeans(features: Tensor, clusters: int, seed: int) -> tuple[np.ndarray, Tensor]:
    """Each row's cluster, and the normalised centres on the CPU."""
    if (gpu := faiss_gpu(features.device)) is not None:
        torch.cuda.empty_cache()  # faiss cannot use what torch holds on to
    labels, centres = safely(lloyd, np.ascontiguousarray(features.cpu().numpy()), clusters, seed, gpu)
    return labels, F.normalize(torch.from_numpy(centres), dim=1)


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
