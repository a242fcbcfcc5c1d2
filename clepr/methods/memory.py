"""Memories of unit vectors that follow the batches."""

import torch
from torch import Tensor
from torch.nn import functional as F


def follow_each(memory: Tensor, slots: Tensor, features: Tensor, momentum: float, most_repeats: int) -> None:
    """v ← normalise(m·v + (1 − m)·f), for the images of a slot one after another, and all slots at once."""
    same = slots[:, None] == slots
    turns = same.tril(-1).sum(1)
    vectors = memory[slots]
    for turn in range(most_repeats):
        has_turn, image = (same & (turns == turn)).max(1)
        moved = F.normalize(features[image].lerp(vectors, momentum), dim=1)
        vectors = torch.where(has_turn[:, None], moved, vectors)
    memory[slots] = vectors


def follow_mean(memory: Tensor, slots: Tensor, features: Tensor, momentum: float) -> None:
    """The same, once for each slot, with the mean of its images."""
    same = slots[:, None] == slots
    means = (same.float() @ features / same.sum(1, keepdim=True))[same.max(1).indices]
    memory[slots] = F.normalize(means.lerp(memory[slots], momentum), dim=1)


def class_similarities(features: Tensor, memory: Tensor, classes: Tensor, sizes: Tensor) -> Tensor:
    """(B, K): products with each class's mean memory vector. Slots of class -1 are left out."""
    products = memory @ features.T
    sums = products.new_zeros(len(sizes) + 1, len(features)).index_add(0, classes + 1, products)
    return sums[1:].T / sizes
