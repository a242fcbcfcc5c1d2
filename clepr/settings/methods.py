"""The settings that several methods share. Each method's own are in its file."""

from pydantic import PositiveInt

from clepr.common.errors import InputError
from clepr.settings.fields import Section, setting, share


class Training(Section):
    """What the loop reads: the schedule, the batches and the augmentation."""

    epochs: int = setting(50, "rounds of labelling and training", at_least=1)
    steps: int = setting(400, "steps an epoch", at_least=1)
    batch_size: int = setting(64, "images a step", at_least=2)
    images_per_label: int = setting(4, "images of one label in a batch", at_least=1)
    bn_group: int | None = setting(None, "images that a BatchNorm sees together; null: all", at_least=2)
    lr: float = setting(3.5e-4, "Adam's rate", above=0)
    weight_decay: float = setting(5e-4, "added to the gradient", at_least=0)
    warmup_epochs: int = setting(0, "the rate rises from 1% over these", at_least=0)
    decay_epochs: tuple[PositiveInt, ...] = setting((), "the rate falls to a tenth after each")
    anneal: float = share(0.0, "last share of the run, over which the rate falls to 0")
    pad: int = setting(10, "pixels added on each side before the crop", at_least=0)
    pad_with_edge: bool = setting(False, "repeat the edge; otherwise black")
    erase: float = share(0.5, "chance of random erasing")
    grey_patch: float = share(0.0, "chance that a patch is turned grey")
    jitter: float = share(0.0, "strength of random brightness, contrast and colour cast")
    score_every: int = setting(1, "epochs between points of the mAP curve", at_least=1)

    def check(self, name: str) -> None:
        if self.batch_size < 2 * self.images_per_label:
            raise InputError(f"`{name}.batch_size` must be at least twice `{name}.images_per_label`.")
        if self.bn_group and self.batch_size % self.bn_group:
            raise InputError(f"`{name}.batch_size` must be a multiple of `{name}.bn_group`.")


class Pretrain(Training):
    smoothing: float = share(0.1, "label smoothing")
    margin: float | None = setting(0.3, "of the triplet loss; null: its softmax form", at_least=0)


class Density(Training):
    """For the methods that cluster by density and contrast with a memory."""

    k1: int = setting(30, "neighbours that may be reciprocal", at_least=2)
    k2: int = setting(6, "neighbours that are averaged", at_least=1)
    radius: float = setting(0.6, "DBSCAN's, as a Jaccard distance", above=0, below=1)
    min_points: int = setting(4, "DBSCAN's", at_least=2)
    temperature: float = setting(0.05, "of the contrastive loss", above=0)
