"""Losses as functions of tensors. B is the batch, D the features' length, K the number of classes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

FAR = 1e9  # in place of infinity, whose gradients are NaN


class Outputs(NamedTuple):
    pooled: Tensor  # (B, D)
    logits: Tensor  # (B, K)


def distances(features: Tensor) -> Tensor:
    """Euclidean, (B, D) to (B, B)."""
    squares = features.square().sum(1)
    return (squares[:, None] + squares - 2 * features @ features.T).clamp(min=1e-12).sqrt()


def hardest_pairs(distance: Tensor, labels: Tensor) -> Tensor:
    """(B, 2): each anchor's farthest positive, itself included, and its nearest negative."""
    same = labels[:, None] == labels
    return torch.stack([distance.masked_fill(~same, -FAR).argmax(1), distance.masked_fill(same, FAR).argmin(1)], 1)


def triplet(features: Tensor, labels: Tensor, margin: float | None = None) -> Tensor:
    """Batch-hard: the hinge of Eq. 1, or with no margin −log softmax(d_pos, d_neg)[neg]."""
    distance = distances(features)
    positive, negative = distance.gather(1, hardest_pairs(distance, labels)).unbind(1)
    return (F.softplus(positive - negative) if margin is None else F.relu(positive - negative + margin)).mean()


def soft_triplet(student: Tensor, teacher: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy from the teacher's softmax(d_pos, d_neg) to the student's, on the student's pairs."""
    distance = distances(student)
    pairs = hardest_pairs(distance, labels)
    return F.cross_entropy(distance.gather(1, pairs), distances(teacher).gather(1, pairs).softmax(1))


def soft_cross_entropy(student: Tensor, teacher: Tensor) -> Tensor:
    """KL(softmax(teacher) ‖ softmax(student)) of (B, K) logits, as the batch's mean."""
    return F.kl_div(student.log_softmax(1), teacher.log_softmax(1), reduction="batchmean", log_target=True)


def contrast(anchors: Tensor, others: Tensor | None, labels: Tensor, temperature: float) -> Tensor:
    """C(A, B) of Eqs. 7 and 8, or with no `others` C′(A) of Eqs. 9 and 10. The sum is inside the logarithm."""
    logits = F.normalize(anchors, dim=1) @ F.normalize(anchors if others is None else others, dim=1).T / temperature
    positive = labels[:, None] == labels
    if others is None:
        itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        logits, positive = logits.masked_fill(itself, -FAR), positive & ~itself
    losses = logits.logsumexp(1) - logits.masked_fill(~positive, -FAR).logsumexp(1)
    counts = positive.any(1)
    return (losses * counts).sum() / counts.sum().clamp(min=1)


def unified_contrast(logits: Tensor, labels: Tensor) -> Tensor:
    """SpCL's Eq. 1 on (B, K) logits, with the 1e-6 that the released code adds inside the logarithm."""
    return -(logits.softmax(1).gather(1, labels[:, None]) + 1e-6).log().mean()


def proxy_contrast(logits: Tensor, is_own: Tensor, negatives: int) -> Tensor:
    """Pull towards each proxy of the own cluster, against the hardest of the others (CAP, Wang et al. 2021)."""
    hardest = logits.masked_fill(is_own, -FAR).topk(min(negatives, logits.shape[1])).values
    normaliser = torch.logaddexp(hardest.logsumexp(1), logits.masked_fill(~is_own, -FAR).logsumexp(1))
    return (normaliser - (logits * is_own).sum(1) / is_own.sum(1)).mean()
