"""Our own method: Cluster Contrast that knows which camera took each image. See docs/camera-contrast.md."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clepr.labels.clustering import dbscan, is_learnable, require_clusters
from clepr.labels.debiasing import centred_per_camera, class_means, discriminants, whitening
from clepr.labels.jaccard import camera_jaccard_graph, jaccard_graph
from clepr.labels.linking import linked
from clepr.labels.partitions import cameras_per_cluster, renumbered
from clepr.methods.base import Batch, Labelled, Labelling, Task
from clepr.methods.builtin.cluster_contrast import ClusterContrast, ClusterContrastSettings
from clepr.methods.losses import proxy_contrast
from clepr.methods.memory import follow_mean
from clepr.models.batchnorm import with_own_batchnorms
from clepr.models.encoder import Encoder
from clepr.settings.fields import setting, share

FEWEST_FOR_STATISTICS = 64
TEXTURE_DIMENSIONS = 384
FIRST_ROUNDS = 3  # of clustering and whitening, before any training
SHIPPED_WHITENING = 0.5  # of the strength in labelling: new images vary in more ways than the clusters show
NEIGHBOURS_PER_CAMERA = 4
LONE_CAMERA_SHARE = 0.9  # past it, most identities are in no second camera
SMALL_NETWORK = {"lr": 1.2e-3, "k1": 12, "k2": 3, "stripes": 4, "texture_share": 0.5, "proxy_weight": 1.5}


class CameraContrastSettings(ClusterContrastSettings):
    stripes: int = setting(2, "horizontal parts that are pooled apart", at_least=1, at_most=8)
    texture_share: float = setting(0.2, "of the embedding, read from early stages; 0: none", at_least=0, below=1)
    camera_k1: int = setting(5, "neighbours within the camera; k1 counts those across", at_least=1)
    camera_k2: int = setting(4, "most neighbours averaged within the camera", at_least=1)
    camera_statistics: bool = setting(True, "label with each camera's own BatchNorm statistics")
    first_linked: float = share(0.15, "of the matches between cameras' groups, merged in the first epoch")
    last_linked: float = share(0.8, "and in the last")
    drop_one_camera: bool = setting(True, "leave out clusters that only one camera saw")
    proxy_weight: float = setting(0.5, "of the loss on (cluster, camera) proxies", at_least=0)
    proxy_temperature: float = setting(0.07, "of that loss", above=0)
    proxy_negatives: int = setting(50, "hardest proxies of other clusters", at_least=1)
    whitening: float = setting(0.7, "strength of the whitening within clusters; 0: none", at_least=0, below=1)
    dimensions: int = setting(512, "of the shipped embedding, at most; needs whitening", at_least=2)


def camera_labels(
    features: Tensor, cameras: np.ndarray, settings: CameraContrastSettings, linked_share: float
) -> np.ndarray:
    s, others = settings, int(cameras.max())
    if np.bincount(cameras).max() > LONE_CAMERA_SHARE * len(cameras):
        return dbscan(jaccard_graph(features, s.k1, s.k2, s.radius), s.radius, s.min_points)
    # With few cameras an image has few true matches in the others, and linking finds those better.
    across = min(s.k1, NEIGHBOURS_PER_CAMERA * others), min(s.k2, others - 1)
    graph = camera_jaccard_graph(features, cameras, (s.camera_k1, s.camera_k2), across, s.radius)
    groups = linked(features, dbscan(graph, s.radius, min_points=1), cameras, linked_share)
    labels = renumbered(groups, s.min_points)
    shared = renumbered(np.where(cameras_per_cluster(groups, cameras)[groups] > 1, labels, -1))
    return shared if s.drop_one_camera and is_learnable(shared) else labels


class CameraContrast(ClusterContrast):
    title = "Camera Contrast"
    settings: CameraContrastSettings
    defaults = ClusterContrast.defaults | {"decay_epochs": [], "warmup_epochs": 1, "anneal": 0.3, "jitter": 0.2}
    defaults |= {"k1": 20, "k2": 4, "radius": 0.5}
    presets = {"cpu": SMALL_NETWORK | {"dimensions": 128, "pad": 5}, "demo": SMALL_NETWORK | {"dimensions": 128}}

    def __init__(self, settings: CameraContrastSettings, task: Task) -> None:
        share = settings.texture_share
        dimensions = min(TEXTURE_DIMENSIONS, len(task.target) // 2) if share else 0
        super().__init__(settings, task, stripes=settings.stripes, texture_dimensions=dimensions, texture_share=share)
        self.cameras = task.target.sightings.cameras
        if not task.is_resumed:
            task.engine.fit_texture(self.encoder, task.target)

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
        settings, embeddings = self.settings, self.embed()
        self.embeddings = self.encoder.learnt_part(embeddings)
        if not epoch and self.encoder.texture:
            embeddings = embeddings[:, self.encoder.learnt_dimensions :]  # the rest has learnt nothing yet
        features = centred_per_camera(embeddings, self.cameras)
        progress = epoch / max(settings.epochs - 1, 1)
        share = settings.first_linked + progress * (settings.last_linked - settings.first_linked)
        labels = self.labels.cpu().numpy()
        for _ in range(1 if epoch else FIRST_ROUNDS):
            matrix = whitening(features, torch.from_numpy(labels).to(self.device), settings.whitening)
            labels = camera_labels(F.normalize(features @ matrix, dim=1), self.cameras, settings, share)
        require_clusters(labels, features, settings, "camera_contrast")
        return Labelling(labels)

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
            centre = embeddings.mean(0)
            whitener = whitening(embeddings, self.labels, self.settings.whitening * SHIPPED_WHITENING)
            self.encoder.whiten(centre, discriminants(embeddings - centre, whitener, self.settings.dimensions))
        return super().finish()

    @classmethod
    def unused(cls, settings: CameraContrastSettings, has_source: bool) -> dict[str, str]:
        switches = {"dimensions": "whitening", "proxy_temperature": "proxy_weight", "proxy_negatives": "proxy_weight"}
        return {key: switch for key, switch in switches.items() if not getattr(settings, switch)}
