"""P2LR (Han et al. 2022): MMT that trains on the images it is surest of, and on more of them each epoch."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clepr.labels.kmeans import uncertainty
from clepr.methods.builtin.mmt import Mmt, MmtSettings, mutual_terms
from clepr.methods.losses import Outputs
from clepr.settings.fields import setting


class P2lrSettings(MmtSettings):
    p0: float = setting(0.3, "share of the images kept in the first epoch", above=0, at_most=1)
    growth: float = setting(1.5, "curvature of the schedule p(t)", above=0, at_most=20)
    uncertainty_scale: float = setting(20.0, "of similarities to the centres", above=0)
    uncertainty_peak: float = setting(0.99, "ideal probability of the own cluster", above=0, below=1)


def mean_teacher(teachers: list[Outputs]) -> Outputs:
    return Outputs(*((first + second) / 2 for first, second in zip(*teachers, strict=True)))


class P2lr(Mmt):
    title = "P2LR"
    settings: P2lrSettings
    logarithm = staticmethod(math.log1p)

    @classmethod
    def kept_share(cls, epoch: int, settings: P2lrSettings) -> float:
        """p(t) = p0 + ln(1 + a)/1.5, with a = (t/T)(e^{1.5(1 − p0)} − 1) and T the last epoch's index."""
        a = epoch / max(settings.epochs - 1, 1) * math.expm1(settings.growth * (1 - settings.p0))
        return min(settings.p0 + cls.logarithm(a) / settings.growth, 1.0)

    def select(self, features: Tensor, centres: Tensor, labels: np.ndarray, epoch: int) -> np.ndarray:
        own = torch.from_numpy(labels).to(self.device)
        scale, peak = self.settings.uncertainty_scale, self.settings.uncertainty_peak
        surest = uncertainty(features, centres.to(self.device), own, scale, peak).argsort(stable=True).cpu().numpy()
        count = int(self.kept_share(epoch, self.settings) * len(labels) + 1e-6)
        # On a tiny set the surest may all be of one cluster, and a triplet needs two.
        count = max(count, int((labels[surest] != labels[surest[0]]).argmax()) + 1)
        kept = np.full_like(labels, -1)
        kept[surest[:count]] = labels[surest[:count]]
        return kept

    @staticmethod
    def terms(students: list[Outputs], teachers: list[Outputs], labels: Tensor, settings: Any) -> dict[str, Tensor]:
        return mutual_terms(students, [mean_teacher(teachers)] * 2, labels, settings)
