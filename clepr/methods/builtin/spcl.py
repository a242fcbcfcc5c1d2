"""SpCL (Ge et al. 2020): one contrastive loss over source classes, target clusters and unclustered images."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clepr.common.errors import InputError
from clepr.labels.clustering import WHOLE_GRAPH, agglomerative, dbscan, hdbscan, require_clusters
from clepr.labels.debiasing import class_means
from clepr.labels.jaccard import jaccard_graph
from clepr.labels.partitions import renumbered, with_singletons
from clepr.labels.self_paced import independence_threshold, reliable_clusters
from clepr.methods.base import Batch, Labelled, Labelling, Method, Needs, Task
from clepr.methods.losses import unified_contrast
from clepr.methods.memory import class_similarities, follow_each, follow_mean
from clepr.models.batchnorm import with_own_batchnorms
from clepr.models.encoder import Encoder
from clepr.settings.fields import setting, share
from clepr.settings.methods import Density

MOST_DENSE_IMAGES = 33_000  # for the clusterings other than DBSCAN
LONG_EPOCHS = ("MSMT17", "VeRi776", "VehicleID", "VehicleX")


class SpclSettings(Density):
    radius_gap: float = setting(0.02, "to the tight and the loose radius", at_least=0, below=1)
    reliable_share: float = share(0.9, "of the first epoch's clusters that count as independent")
    source_momentum: float = setting(0.2, "of the source centroids", at_least=0, below=1)
    target_momentum: float = setting(0.2, "of the target images' vectors", at_least=0, below=1)
    source_classes: bool = setting(True, "false: no source images and no source prototypes")
    source_prototypes: Literal["centroids", "learnt"] = setting("centroids", "centroids or learnt")
    target_clusters: bool = setting(True, "false: every target image is its own class")
    unclustered: bool = setting(True, "false: unclustered images are neither drawn nor contrasted")
    independence: bool = setting(True, "false: no cluster is dissolved")
    compactness: bool = setting(True, "false: no member is dropped")
    clustering: Literal["dbscan", "agglomerative", "hdbscan"] = setting("dbscan", "dbscan, agglomerative or hdbscan")

    def check(self, name: str) -> None:
        super().check(name)
        if not self.radius_gap < self.radius < 1 - self.radius_gap:
            raise InputError(f"`{name}.radius` ± `{name}.radius_gap` must lie between 0 and 1.")
        if not (self.target_clusters or self.unclustered):
            raise InputError(f"`{name}.target_clusters` and `{name}.unclustered` cannot both be false.")


def self_paced_labels(memory: Tensor, settings: SpclSettings, threshold: float | None) -> tuple[np.ndarray, float]:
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
    # Unclustered images are classes of their own, so with them one cluster is enough to contrast.
    require_clusters(labels, memory, settings, "spcl", fewest=1 if settings.unclustered else 2)
    tight, loose = tight if settings.compactness else labels, loose if settings.independence else labels
    if threshold is None:
        threshold = independence_threshold(labels, loose, settings.reliable_share)
    return reliable_clusters(labels, tight, loose, threshold), threshold


class Spcl(Method):
    title = "SpCL"
    settings: SpclSettings
    defaults = {"bn_group": 16, "decay_epochs": [20, 40], "score_every": 5}
    presets = {"demo": {"k1": 12, "k2": 4}}
    memory: Tensor  # one vector for each target image
    centroids: Tensor  # one for each source class
    threshold: Tensor

    def __init__(self, settings: SpclSettings, task: Task) -> None:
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

    def finish(self) -> dict[str, Encoder]:
        return super().finish() | ({"source": self.source_encoder} if self.source else {})

    @classmethod
    def needs(cls, settings: SpclSettings, has_source: bool) -> Needs:
        return Needs(embeddings=0, source_images=has_source and settings.source_classes, source_networks=False)

    @classmethod
    def check_target(cls, settings: SpclSettings, name: str, images: int) -> None:
        if settings.clustering != "dbscan" and images > MOST_DENSE_IMAGES:
            raise InputError(
                f"`{name}.clustering` = {settings.clustering} needs a dense matrix, and takes up to "
                f"{MOST_DENSE_IMAGES:,} images. The target has {images:,}."
            )

    @classmethod
    def unused(cls, settings: SpclSettings, has_source: bool) -> dict[str, str]:
        off: dict[str, str] = {}
        if not has_source:
            off |= dict.fromkeys(("source_classes", "source_prototypes", "source_momentum"), "source")
        elif not settings.source_classes:
            off |= dict.fromkeys(("source_prototypes", "source_momentum"), "source_classes")
        elif settings.source_prototypes == "learnt":
            off["source_momentum"] = "source_prototypes"
        criteria = ("radius", "radius_gap", "reliable_share", "independence", "compactness")
        if not settings.target_clusters:
            off |= dict.fromkeys(("k1", "k2", "min_points", "clustering", *criteria), "target_clusters")
        elif settings.clustering == "hdbscan":
            off |= dict.fromkeys(criteria, "clustering")
        return off

    @classmethod
    def epoch_length(cls, benchmark: str | None) -> int:
        return 2 if benchmark in LONG_EPOCHS else 1
