"""CLEPR: P2LR with a contrast term, one view for both students, and a rational schedule."""

from typing import Any, Literal

import torch
from torch import Tensor

from clepr.methods.builtin.p2lr import P2lr, P2lrSettings, mean_teacher
from clepr.methods.losses import Outputs, contrast
from clepr.settings.fields import setting


class CleprSettings(P2lrSettings):
    contrast: Literal["full", "l1", "l2", "l3"] = setting("full", "full, l1, l2 or l3, as in Table 4")
    contrast_weight: float = setting(0.01, "the released code has 0.1", at_least=0)
    temperature: float = setting(0.1, "of the contrast loss", above=0)


def contrast_term(variant: str, s1: Tensor, s2: Tensor, m: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Of the students' and the mean teacher's pooled features. None stands for C′."""
    pairs: dict[str, list[tuple[Tensor, Tensor | None]]] = {
        "full": [(s1, m), (s2, m), (s1, None), (s2, None)],  # Eq. 6
        "l1": [(s1, None), (s2, None)],  # Eq. 12
        "l2": [(s1, s2), (s1, None), (s2, None)],  # Eq. 13
        "l3": [(s1, s2)],  # Eq. 14
    }
    return torch.stack([contrast(*pair, labels, temperature) for pair in pairs[variant]]).mean()


class Clepr(P2lr):
    title = "CLEPR"
    settings: CleprSettings
    defaults = {"epochs": 70, "clusters": 700, "p0": 0.1, "pad_with_edge": True, "grey_patch": 0.4}
    views = 1

    @staticmethod
    def logarithm(a: Any) -> float:
        """Eq. 4 has this Padé approximant in place of ln(1 + a)."""
        return a * (6 + a) / (6 + 4 * a)

    @staticmethod
    def terms(students: list[Outputs], teachers: list[Outputs], labels: Tensor, settings: Any) -> dict[str, Tensor]:
        """Eq. 11."""
        terms = P2lr.terms(students, teachers, labels, settings)
        s1, s2, m = (outputs.pooled for outputs in (*students, mean_teacher(teachers)))
        term = contrast_term(settings.contrast, s1, s2, m, labels, settings.temperature)
        loss = terms.pop("loss") + settings.contrast_weight * term
        return terms | {"contrast": term, "loss": loss}
