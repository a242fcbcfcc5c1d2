"""Mutual Mean-Teaching (Ge et al. 2020): two students, each taught by the other's running average."""

import copy
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from clepr.common.errors import InputError
from clepr.common.progress import log
from clepr.labels.kmeans import estimate_clusters, kmeans
from clepr.methods.base import Batch, Labelled, Labelling, Method, Needs, Task
from clepr.methods.losses import Outputs, soft_cross_entropy, soft_triplet, triplet
from clepr.models.encoder import Encoder
from clepr.settings.fields import setting, share
from clepr.settings.methods import Training


class MmtSettings(Training):
    clusters: Annotated[int, Field(ge=2)] | Literal["auto"] = setting(500, "k-means' K; auto estimates it")
    teacher_momentum: float = setting(0.999, "λ of the teachers' average", at_least=0, below=1)
    dropout: float = setting(0.5, "before the classifier", at_least=0, below=1)
    smoothing: float = share(0.1, "label smoothing")
    ce_soft_weight: float = share(0.5, "of ce_soft; ce gets the rest")
    triplet_soft_weight: float = share(0.8, "of triplet_soft; triplet gets the rest")


def mutual_terms(
    students: list[Outputs], guides: list[Outputs], labels: Tensor, settings: MmtSettings
) -> dict[str, Tensor]:
    """Eq. 11 of CLEPR without its contrast term. Each term is summed over the students."""
    each = [
        {
            "ce": F.cross_entropy(student.logits, labels, label_smoothing=settings.smoothing),
            "ce_soft": soft_cross_entropy(student.logits, guide.logits),
            "triplet": triplet(student.pooled, labels),
            "triplet_soft": soft_triplet(student.pooled, guide.pooled, labels),
        }
        for student, guide in zip(students, guides, strict=True)
    ]
    terms = {name: each[0][name] + each[1][name] for name in each[0]}
    ce = terms["ce"].lerp(terms["ce_soft"], settings.ce_soft_weight)
    return terms | {"loss": ce + terms["triplet"].lerp(terms["triplet_soft"], settings.triplet_soft_weight)}


class Classifier(nn.Module):
    def __init__(self, encoder: Encoder, classes: int, dropout: float) -> None:
        super().__init__()
        self.encoder = encoder
        self.centres = nn.Parameter(torch.zeros(classes, encoder.dimensions))
        self.dropout = dropout

    def forward(self, batch: Batch, view: int) -> Outputs:
        features = batch.encode(self.encoder, view)
        return Outputs(features.pooled, F.dropout(features.neck, self.dropout) @ self.centres.T)


class Mmt(Method):
    title = "MMT"
    settings: MmtSettings
    defaults = {"epochs": 70, "bn_group": 16}
    presets = {"cpu": {"teacher_momentum": 0.99}, "demo": {"teacher_momentum": 0.9, "clusters": 60}}
    views = 2
    resets_optimizer = True

    def __init__(self, settings: MmtSettings, task: Task) -> None:
        super().__init__(settings, task)
        encoders = [task.pretrained(0), task.pretrained(1)]
        for encoder in encoders:
            task.engine.adapt_statistics(encoder, task.target)
        if settings.clusters == "auto":
            features = self.embed(encoders)
            self.clusters = task.engine.once(lambda: estimate_clusters(features))
            log.info(f"Estimated {self.clusters:,} clusters.")
        else:
            self.clusters = settings.clusters
        self.students = nn.ModuleList(Classifier(encoder, self.clusters, settings.dropout) for encoder in encoders)
        self.teachers = copy.deepcopy(self.students).requires_grad_(False)
        self.teacher_encoders: list[Any] = [teacher.encoder for teacher in self.teachers]
        self.averaged: Any = list(self.teachers.parameters()), list(self.students.parameters())

    def embed(self, encoders: list[Encoder]) -> Tensor:
        first, second = (self.task.engine.embed(encoder, self.task.target) for encoder in encoders)
        return F.normalize(first + second, dim=1)

    def relabel(self, epoch: int) -> Labelling:
        features = self.embed(self.teacher_encoders)
        seed = (self.task.seed + epoch) % 2**31
        labels, centres = self.task.engine.once(lambda: kmeans(features, self.clusters, seed))
        return Labelling(self.select(features, centres, labels, epoch), centres)

    def select(self, features: Tensor, centres: Tensor, labels: np.ndarray, epoch: int) -> np.ndarray:
        """The labels to train on, with -1 for each image that is left out."""
        return labels

    @torch.no_grad()
    def begin_epoch(self, labelling: Labelling) -> list[Labelled]:
        assert labelling.centres is not None
        for network in (*self.students, *self.teachers):
            network.get_parameter("centres").copy_(labelling.centres)
        return super().begin_epoch(labelling)

    def forward(self, *batches: Batch) -> dict[str, Tensor]:
        (batch,) = batches
        with torch.no_grad():
            teachers = [teacher(batch, number % self.views) for number, teacher in enumerate(self.teachers)]
        students = [student(batch, number % self.views) for number, student in enumerate(self.students)]
        return self.terms(students, teachers, batch.labels, self.settings)

    @staticmethod
    def terms(students: list[Outputs], teachers: list[Outputs], labels: Tensor, settings: Any) -> dict[str, Tensor]:
        return mutual_terms(students, teachers[::-1], labels, settings)

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        momentum = min(1 - 1 / (step + 1), self.settings.teacher_momentum)
        teachers, students = self.averaged
        torch._foreach_lerp_(teachers, students, 1 - momentum)

    def current(self) -> Encoder:
        return self.teacher_encoders[0]

    @classmethod
    def needs(cls, settings: MmtSettings, has_source: bool) -> Needs:
        return Needs(students=2, teachers=2, embeddings=2)

    @classmethod
    def check_target(cls, settings: MmtSettings, name: str, images: int) -> None:
        if settings.clusters != "auto" and settings.clusters > images:
            raise InputError(
                f"`{name}.clusters` is {settings.clusters:,}, more than the target's {images:,} training images. "
                "Lower it, or set it to auto."
            )

    @classmethod
    def for_own_data(cls, settings: MmtSettings, steps: int) -> dict[str, Any]:
        # A teacher must forget its start within a shorter run too.
        forgetting = (1 - settings.teacher_momentum) * max(settings.steps / steps, 1)
        return {"steps": steps, "clusters": "auto", "teacher_momentum": round(1 - forgetting, 4)}
