"""Mutual Mean-Teaching (Ge et al. 2020): two students, each taught by the other's running average."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clepr.common.progress import log
from clepr.labels.kmeans import estimate_clusters, kmeans
from clepr.methods.base import Batch, Labelled, Labelling, Method, Task
from clepr.methods.losses import Outputs, soft_cross_entropy, soft_triplet, triplet
from clepr.models.encoder import Encoder
from clepr.settings import methods


def mutual_terms(
    students: list[Outputs], guides: list[Outputs], labels: Tensor, settings: methods.Mmt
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
    settings: methods.Mmt
    views = 2
    resets_optimizer = True

    def __init__(self, settings: methods.Mmt, task: Task) -> None:
        super().__init__(settings, task)
        encoders = [task.pretrained(0), task.pretrained(1)]
        for encoder in encoders:
            task.engine.adapt_statistics(encoder, task.target)
        if settings.clusters == "auto":
            self.clusters = estimate_clusters(self.embed(encoders))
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
        labels, centres = kmeans(features, self.clusters, (self.task.seed + epoch) % 2**31)
        return Labelling(self.select(features, centres, labels, epoch), centres)

    def select(self, features: Tensor, centres: Tensor, labels: np.ndarray, epoch: int) -> np.ndarray:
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
