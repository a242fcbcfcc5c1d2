"""Cluster Contrast (Dai et al. 2021): one memory vector for each cluster, and outliers left out."""

import dataclasses
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from clepr.labels.clustering import dbscan, require_clusters
from clepr.labels.debiasing import class_means
from clepr.labels.jaccard import jaccard_graph
from clepr.methods.base import Batch, Labelled, Labelling, Method, Task
from clepr.methods.memory import follow_each
from clepr.settings.fields import setting
from clepr.settings.methods import Density


class ClusterContrastSettings(Density):
    momentum: float = setting(0.1, "of the clusters' vectors", at_least=0, below=1)
    pooling: Literal["average", "gem"] = setting("gem", "average or gem")


class ClusterContrast(Method):
    title = "Cluster Contrast"
    settings: ClusterContrastSettings
    defaults = {"steps": 200, "batch_size": 256, "images_per_label": 16, "decay_epochs": [20, 40], "score_every": 5}
    presets = {"demo": {"k1": 12, "k2": 4}}

    def __init__(self, settings: ClusterContrastSettings, task: Task, **head: Any) -> None:
        super().__init__(settings, task)
        self.encoder = task.pretrained(0)
        self.encoder.set_head(dataclasses.replace(self.encoder.architecture, pooling=settings.pooling, **head))
        if task.source:
            task.engine.adapt_statistics(self.encoder, task.target)

    def relabel(self, epoch: int) -> Labelling:
        settings = self.settings
        self.embeddings = self.task.engine.embed(self.encoder, self.task.target)
        graph = jaccard_graph(self.embeddings, settings.k1, settings.k2, settings.radius)
        labels = dbscan(graph, settings.radius, settings.min_points)
        require_clusters(labels, self.embeddings, settings, "cluster_contrast")
        return Labelling(labels)

    def begin_epoch(self, labelling: Labelling) -> list[Labelled]:
        sets = super().begin_epoch(labelling)
        self.centres = F.normalize(class_means(self.embeddings, self.labels), dim=1)
        return sets

    def forward(self, *batches: Batch) -> dict[str, Tensor]:
        (batch,) = batches
        embeddings = batch.encode(self.encoder, 0).embedding
        self.fresh = batch, embeddings.detach()
        return self.terms(embeddings, batch)

    def terms(self, embeddings: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"loss": F.cross_entropy(embeddings @ self.centres.T / self.settings.temperature, batch.labels)}

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        batch, embeddings = self.fresh
        follow_each(self.centres, batch.labels, embeddings, self.settings.momentum, self.settings.images_per_label)
