"""The settings of each method. The defaults are those of the `paper` preset."""

from dataclasses import dataclass
from typing import Literal

from clepr.settings.fields import setting, share

MOST_DENSE_IMAGES = 33_000  # for the clusterings other than DBSCAN


@dataclass(frozen=True)
class Training:
    epochs: int = setting(50, "rounds of labelling and training", at_least=1)
    steps: int = setting(400, "steps an epoch", at_least=1)
    batch_size: int = setting(64, "images a step", at_least=2)
    images_per_label: int = setting(4, "images of one label in a batch", at_least=1)
    bn_group: int | None = setting(None, "images that a BatchNorm sees together; null: all", at_least=2)
    lr: float = setting(3.5e-4, "Adam's rate", above=0)
    weight_decay: float = setting(5e-4, "added to the gradient", at_least=0)
    warmup_epochs: int = setting(0, "the rate rises from 1% over these", at_least=0)
    decay_epochs: tuple[int, ...] = setting((), "the rate falls to a tenth after each", at_least=1)
    anneal: float = share(0.0, "last share of the run, over which the rate falls to 0")
    pad: int = setting(10, "pixels added on each side before the crop", at_least=0)
    pad_with_edge: bool = setting(False, "repeat the edge; otherwise black")
    erase: float = share(0.5, "chance of random erasing")
    grey_patch: float = share(0.0, "chance that a patch is turned grey")
    jitter: float = share(0.0, "strength of random brightness, contrast and colour cast")
    score_every: int = setting(1, "epochs between points of the mAP curve", at_least=1)


@dataclass(frozen=True)
class Pretrain(Training):
    smoothing: float = share(0.1, "label smoothing")
    margin: float | None = setting(0.3, "of the triplet loss; null: its softmax form", at_least=0)


@dataclass(frozen=True)
class Mmt(Training):
    clusters: int | Literal["auto"] = setting(500, "k-means' K; auto estimates it", at_least=2)
    teacher_momentum: float = setting(0.999, "λ of the teachers' average", at_least=0, below=1)
    dropout: float = setting(0.5, "before the classifier", at_least=0, below=1)
    smoothing: float = share(0.1, "label smoothing")
    ce_soft_weight: float = share(0.5, "of ce_soft; ce gets the rest")
    triplet_soft_weight: float = share(0.8, "of triplet_soft; triplet gets the rest")


@dataclass(frozen=True)
class P2lr(Mmt):
    p0: float = setting(0.3, "share of the images kept in the first epoch", above=0, at_most=1)
    growth: float = setting(1.5, "curvature of the schedule p(t)", above=0, at_most=20)
    uncertainty_scale: float = setting(20.0, "of similarities to the centres", above=0)
    uncertainty_peak: float = setting(0.99, "ideal probability of the own cluster", above=0, below=1)


@dataclass(frozen=True)
class Clepr(P2lr):
    contrast: Literal["full", "l1", "l2", "l3"] = setting("full", "full, l1, l2 or l3, as in Table 4")
    contrast_weight: float = setting(0.01, "the released code has 0.1", at_least=0)
    temperature: float = setting(0.1, "of the contrast loss", above=0)


@dataclass(frozen=True)
class Density(Training):
    """What the methods share that cluster by density and contrast with a memory."""

    k1: int = setting(30, "neighbours that may be reciprocal", at_least=2)
    k2: int = setting(6, "neighbours that are averaged", at_least=1)
    radius: float = setting(0.6, "DBSCAN's, as a Jaccard distance", above=0, below=1)
    min_points: int = setting(4, "DBSCAN's", at_least=2)
    temperature: float = setting(0.05, "of the contrastive loss", above=0)


@dataclass(frozen=True)
class Spcl(Density):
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


@dataclass(frozen=True)
class ClusterContrast(Density):
    momentum: float = setting(0.1, "of the clusters' vectors", at_least=0, below=1)
    pooling: Literal["average", "gem"] = setting("gem", "average or gem")


@dataclass(frozen=True)
class CameraContrast(ClusterContrast):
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


@dataclass(frozen=True)
class SourceOnly:
    target_statistics: bool = setting(False, "re-estimate BatchNorm's statistics on the target")


PRETRAIN = Pretrain(
    epochs=120, steps=100, batch_size=32, warmup_epochs=10, decay_epochs=(40, 70), erase=0.0, score_every=40
)
CLEPR = Clepr(epochs=70, clusters=700, p0=0.1, pad_with_edge=True, grey_patch=0.4)
P2LR = P2lr(epochs=70, bn_group=16)
MMT = Mmt(epochs=70, bn_group=16)
SPCL = Spcl(bn_group=16, decay_epochs=(20, 40), score_every=5)
CLUSTER_CONTRAST = ClusterContrast(steps=200, batch_size=256, images_per_label=16, decay_epochs=(20, 40), score_every=5)
CAMERA_CONTRAST = CameraContrast(
    steps=200,
    batch_size=256,
    images_per_label=16,
    warmup_epochs=1,
    anneal=0.3,
    jitter=0.2,
    k1=20,
    k2=4,
    radius=0.5,
    score_every=5,
)
