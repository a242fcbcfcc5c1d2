"""SpCL (Ge et al. 2020): one contrastive loss over source classes, target clusters and unclustered images."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clepr.labels.clustering import WHOLE_GRAPH, agglomerative, dbscan, hdbscan, require_clusters
from clepr.labels.debiasing import class_means
from clepr.labels.jaccard import jaccard_graph
from clepr.labels.partitions import renumbered, with_singletons
from clepr.labels.self_paced import independence_threshold, reliable_clusters
from clepr.methods.base import Batch, Labelled, Labelling, Method, Task
from clepr.methods.losses import unified_contrast
from clepr.methods.memory import class_similarities, follow_each, follow_mean
from clepr.models.batchnorm import with_own_batchnorms
from clepr.models.encoder import Encoder
from clepr.settings import methods


def self_paced_labels(memory: Tensor, settings: methods.Spcl, threshold: float | None) -> tuple[np.ndarray, float]:
    """The reliable clusters, and α: `threshold`, or where there is none yet the one that these clusters set."""
    radii = [settings.radius + gap * settings.radius_gap for gap in (-1, 0, 1)]
    graph = jaccard_graph(
        memory, settings.k1, settings.k2, radii[2] if settings.clustering == "dbscan" else WHOLE_GRAPH
    )
    if settings.clustering == "dbscan":
        tight, labels, loose = (dbscan(graph, radius, settings.min_points) for radius in radii)
    elif settings.clustering == "agglomerative":
        tight, labels, loose = agglomerative(graph, radii, settings.min_points)
    else:  # HDBSCAN has its own criterion
        tight = labels = loose = hdbscan(graph, settings.min_points)
    labels = renumbered(labels)
    require_clusters(labels, memory, settings, "spcl", fewest=2 - settings.unclustered)
    tight, loose = tight if settings.compactness else labels, loose if settings.independence else labels
    if threshold is None:
        threshold = independence_threshold(labels, loose, settings.reliable_share)
    return reliable_clusters(labels, tight, loose, threshold), threshold


class Spcl(Method):
    settings: methods.Spcl
    memory: Tensor  # one vector for each target image
    centroids: Tensor  # one for each source class
    threshold: Tensor

    def __init__(self, settings: methods.Spcl, task: Task) -> None:
        super().__init__(settings, task)
        self.encoder = task.imagenet()
        self.register_buffer("memory", task.engine.embed(self.encoder, task.target))
        self.register_buffer("threshold", torch.zeros((), dtype=torch.float64))
        self.source = task.source if settings.source_classes else None
        centroids = self.memory.new_zeros(0, self.encoder.dimensions)
        if self.source:
            self.source_encoder = with_own_batchnorms(self.encoder)
            embeddings = task.engine.embed(self.encoder, self.source.images)
            centroids = F.normalize(
                class_means(embeddings, torch.tensor(self.source.labels, device=self.device)), dim=1
            )
        self.is_learnt = bool(self.source) and settings.source_prototypes == "learnt"
        self.centroids = nn.Parameter(centroids, requires_grad=self.is_learnt)

    def relabel(self, epoch: int) -> Labelling:
        if not self.settings.target_clusters:
            return Labelling(np.full(len(self.memory), -1))
        labels, threshold = self_paced_labels(self.memory, self.settings, float(self.threshold) if epoch else None)
        self.threshold.fill_(threshold)
        return Labelling(labels, figures={"independence_threshold": threshold})

    def begin_epoch(self, labelling: Labelling) -> list[Labelled]:
        super().begin_epoch(labelling)
        classes = with_singletons(labelling.labels) if self.settings.unclustered else labelling.labels
        self.classes = torch.tensor(classes, device=self.device)
        self.class_sizes = torch.bincount(self.classes + 1)[1:]
        return [Labelled(self.task.target, classes), *([self.source] if self.source else [])]

    def forward(self, *batches: Batch) -> dict[str, Tensor]:
        embeddings = [batches[0].encode(self.encoder, 0).embedding]
        if self.source:
            embeddings.append(batches[1].encode(self.source_encoder, 0).embedding)
        self.fresh = [(batch, each.detach()) for batch, each in zip(batches, embeddings, strict=True)]
        together = torch.cat(embeddings)
        to_target = class_similarities(together, self.memory, self.classes, self.class_sizes)
        to_source = together @ F.normalize(self.centroids, dim=1).T
        logits = (torch.cat([to_target, to_source], 1) / self.settings.temperature).split(list(map(len, embeddings)))
        target = unified_contrast(logits[0], batches[0].labels)
        if not self.source:
            return {"loss": target}
        source = unified_contrast(logits[1], batches[1].labels + len(self.class_sizes))
        return {"target": target, "source": source, "loss": target + source}

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        batch, embeddings = self.fresh[0]
        repeats = max(self.settings.images_per_label - 1, 1)
        follow_each(self.memory, batch.rows, embeddings, self.settings.target_momentum, repeats)
        if self.source and not self.is_learnt:
            batch, embeddings = self.fresh[1]
            follow_mean(self.centroids, batch.labels, embeddings, self.settings.source_momentum)

    def current(self) -> Encoder:
        return self.encoder

    def finish(self) -> dict[str, Encoder]:
        return super().finish() | ({"source": self.source_encoder} if self.source else {})
