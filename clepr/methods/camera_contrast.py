"""Our own method: Cluster Contrast that knows which camera took each image. See docs/camera-contrast.md."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clepr.labels.clustering import dbscan, is_learnable, require_clusters
from clepr.labels.debiasing import class_means, standardised_per_camera, whitening
from clepr.labels.jaccard import camera_jaccard_graph, jaccard_graph
from clepr.labels.partitions import cameras_per_cluster, renumbered
from clepr.methods.base import Batch, Labelled, Labelling, Task
from clepr.methods.cluster_contrast import ClusterContrast
from clepr.methods.losses import proxy_contrast
from clepr.methods.memory import follow_mean
from clepr.models.batchnorm import with_own_batchnorms
from clepr.models.encoder import Encoder
from clepr.settings import methods

FEWEST_FOR_STATISTICS = 64


class CameraContrast(ClusterContrast):
    settings: methods.CameraContrast

    def __init__(self, settings: methods.CameraContrast, task: Task) -> None:
        super().__init__(settings, task, settings.stripes)
        self.cameras = task.target.cameras

    def embed(self) -> Tensor:
        """Each camera's images, through BatchNorm statistics of that camera alone."""
        engine, images = self.task.engine, self.task.target
        if not self.settings.camera_statistics:
            return engine.embed(self.encoder, images)
        views = np.where(np.bincount(self.cameras)[self.cameras] >= FEWEST_FOR_STATISTICS, self.cameras, -1)
        embeddings = torch.empty(len(images), self.encoder.dimensions, device=self.device)
        twin = with_own_batchnorms(self.encoder)
        for view in np.unique(views):
            rows = np.flatnonzero(views == view)
            engine.adapt_statistics(twin, images, rows[:256] if view >= 0 else None)
            embeddings[rows] = engine.embed(twin, images, rows)
        return embeddings

    def relabel(self, epoch: int) -> Labelling:
        self.embeddings = self.embed()
        features = standardised_per_camera(self.embeddings, self.cameras)
        if epoch and self.settings.whitening:
            features = F.normalize(features @ whitening(features, self.labels, self.settings.whitening), dim=1)
        labels = self.cluster(features)
        require_clusters(labels, features, self.settings, "camera_contrast")
        return Labelling(labels)

    def cluster(self, features: Tensor) -> np.ndarray:
        s = self.settings
        if self.cameras.max() == 0:
            return dbscan(jaccard_graph(features, s.k1, s.k2, s.radius), s.radius, s.min_points)
        graph = camera_jaccard_graph(features, self.cameras, (s.camera_k1, s.camera_k2), (s.k1, s.k2), s.radius)
        labels = dbscan(graph, s.radius, s.min_points)
        if not s.drop_one_camera:
            return labels
        across = renumbered(np.where(np.append(cameras_per_cluster(labels, self.cameras), 0)[labels] > 1, labels, -1))
        return across if is_learnable(across) else labels

    def begin_epoch(self, labelling: Labelling) -> list[Labelled]:
        sets = super().begin_epoch(labelling)
        span = self.cameras.max() + 1
        labels = labelling.labels
        proxies = renumbered(np.where(labels >= 0, labels * span + self.cameras, -1), smallest=1)
        self.proxy_of = torch.tensor(proxies, device=self.device)
        self.proxies = F.normalize(class_means(self.embeddings, self.proxy_of), dim=1)
        clusters = np.zeros(len(self.proxies), np.int64)
        clusters[proxies[labels >= 0]] = labels[labels >= 0]
        self.proxy_clusters = torch.tensor(clusters, device=self.device)
        return sets

    def terms(self, embeddings: Tensor, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        cluster = super().terms(embeddings, batch)["loss"]
        logits = embeddings @ self.proxies.T / settings.proxy_temperature
        proxy = proxy_contrast(logits, batch.labels[:, None] == self.proxy_clusters, settings.proxy_negatives)
        return {"cluster": cluster, "proxy": proxy, "loss": cluster + settings.proxy_weight * proxy}

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        super().after_step(step)
        batch, embeddings = self.fresh
        follow_mean(self.proxies, self.proxy_of[batch.rows], embeddings, self.settings.momentum)

    def finish(self) -> dict[str, Encoder]:
        engine, images = self.task.engine, self.task.target
        engine.adapt_statistics(self.encoder, images)
        if self.settings.whitening:
            embeddings = engine.embed(self.encoder, images)
            self.encoder.whiten(embeddings.mean(0), whitening(embeddings, self.labels, self.settings.whitening))
        return super().finish()
