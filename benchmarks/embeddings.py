"""Labelling, scoring and search, on random embeddings in clusters of 16."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

import clepr
from benchmarks.measure import Measured, multiply_rate, peak_gb, timed
from clepr.common.command import keep_freed_memory
from clepr.common.hardware import best_device
from clepr.common.threads import blocks
from clepr.data.sightings import Sightings
from clepr.evaluation.label_quality import pairwise
from clepr.labels import neighbours
from clepr.labels.evidence import Evidence
from clepr.labels.identities import camera_labels
from clepr.labels.kmeans import kmeans
from clepr.methods.builtin.spcl import self_paced_labels
from clepr.methods.registry import settings_of
from clepr.settings.presets import preset_params

SPCL = settings_of(preset_params("paper"), "spcl")
SHOTS, INNER_DIMENSIONS = 16, 64


def clustered(count: int, dimensions: int) -> tuple[Tensor, np.ndarray]:
    """Like real embeddings, they lie near a space of few dimensions."""
    keep_freed_memory()
    torch.manual_seed(0)
    labels = torch.randperm(count) // SHOTS
    centres, basis = torch.randn(count // SHOTS + 1, INNER_DIMENSIONS), torch.randn(INNER_DIMENSIONS, dimensions)
    features = torch.empty(count, dimensions)
    for block in blocks(count, 4096):
        inner = centres[labels[block]]
        features[block] = F.normalize((inner + 0.6 * torch.randn_like(inner)) @ basis)
    return features, labels.numpy()


def labelling(count: int, dimensions: int) -> Iterator[Measured]:
    """SpCL's round: neighbours, Jaccard graph, three DBSCANs and the self-paced criteria."""
    features, truth = clustered(count, dimensions)
    features = features.to(best_device())
    before, found = peak_gb(), []
    seconds = timed(lambda: found.append(self_paced_labels(features, SPCL, None)[0]), 3 if count < 50_000 else 1)
    added = peak_gb() - before
    product = 2 * count**2 * dimensions / multiply_rate(torch.float32)
    note = "adds {:.1f} GB; all pairs in float32: {:,.1f} s; precision {:.3f}, recall {:.3f}"
    yield Measured(
        f"labelling, {count:,} × {dimensions}", seconds, note.format(added, product, *pairwise(found[0], truth))
    )


def camera_labelling(count: int, dimensions: int) -> Iterator[Measured]:
    """Camera Contrast's round, for six cameras: neighbours, Jaccard graph, groups and linking."""
    features, truth = clustered(count, dimensions)
    features, settings = features.to(best_device()), settings_of(preset_params("cpu"), "camera_contrast")
    before, found = peak_gb(), []
    stills = Evidence(features, Sightings.of_cameras(np.arange(count) % 6))
    seconds = timed(lambda: found.append(camera_labels(stills, np.arange(count), True, settings, settings.last_linked)))
    note = "adds {:.1f} GB; precision {:.3f}, recall {:.3f}".format(peak_gb() - before, *pairwise(found[0], truth))
    yield Measured(f"labelling by camera, {count:,} × {dimensions}", seconds, note)


def index(count: int, dimensions: int) -> Iterator[Measured]:
    """What the faiss index, which takes over on very large sets, does to the neighbours and the clusters."""
    features, _ = clustered(count, dimensions)
    exact, exact_labels = neighbours.neighbours(features, SHOTS), self_paced_labels(features, SPCL, None)[0]
    neighbours.MOST_EXACT_PAIRS = 0
    recall = (neighbours.neighbours(features, SHOTS)[:, :, None] == exact[:, None]).any(1).mean()
    found = []
    seconds = timed(lambda: found.append(self_paced_labels(features, SPCL, None)[0]))
    note = "recall of 16 neighbours {:.3f}; against exact clusters: precision {:.3f}, recall {:.3f}"
    yield Measured(
        f"labelling by index, {count:,} × {dimensions}", seconds, note.format(recall, *pairwise(found[0], exact_labels))
    )


def centres(count: int, dimensions: int, clusters: int) -> Iterator[Measured]:
    features = clustered(count, dimensions)[0].to(best_device())
    yield Measured(f"k-means, {count:,} × {dimensions}, K = {clusters}", timed(lambda: kmeans(features, clusters, 0)))


def scoring(queries: int, gallery: int, dimensions: int) -> Iterator[Measured]:
    features, ids = clustered(queries + gallery, dimensions)
    cameras = np.arange(len(ids)) % 6
    arguments = [part for values in (features.numpy(), ids, cameras) for part in np.split(values, [queries])]
    before = peak_gb()
    seconds = timed(lambda: clepr.score(*arguments), 3 if gallery < 50_000 else 1)
    yield Measured(f"scoring, {queries:,} × {gallery:,} × {dimensions}", seconds, f"adds {peak_gb() - before:.1f} GB")
