"""Take out of embeddings what varies without the identity."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

PRIOR_IMAGES = 16  # a camera with few images leans on the statistics of all
DIFFERENCES_PER_DIMENSION = 0.25  # that are trusted halfway
ROWS_PER_BLOCK = 2**14


def class_means(features: Tensor, classes: Tensor) -> Tensor:
    """(classes, dimensions). Class -1 is left out."""
    count = int(classes.max()) + 2
    sums = features.new_zeros(count, features.shape[1]).index_add_(0, classes + 1, features)
    return (sums / torch.bincount(classes + 1, minlength=count).clamp(min=1)[:, None])[1:]


def centred_per_camera(features: Tensor, cameras: np.ndarray, counted: np.ndarray | slice = slice(None)) -> Tensor:
    """Unit vectors, after each camera's mean is taken out (Song et al. 2025). The means are of the `counted` rows."""
    codes = torch.from_numpy(cameras).to(features.device)
    counts = torch.bincount(codes[counted])[:, None]
    own_means = class_means(features[counted], codes[counted])
    means = torch.lerp(features[counted].mean(0), own_means, counts / (counts + PRIOR_IMAGES))
    centred = (-means)[codes].add_(features)  # in place: a copy of 100,000 embeddings is most of a gigabyte
    return F.normalize(centred, dim=1, out=centred)


def whitening(features: Tensor, labels: Tensor, strength: float) -> Tensor:
    """A matrix that shrinks the directions in which members of one cluster differ (WCCN, Hatch et al. 2006)."""
    means, identity = class_means(features, labels), torch.eye(features.shape[1], device=features.device)
    scatter = torch.zeros_like(identity)
    for rows in (labels >= 0).nonzero()[:, 0].split(ROWS_PER_BLOCK):
        residuals = features[rows] - means[labels[rows]]
        scatter.addmm_(residuals.T, residuals)
    shrunk = torch.lerp(identity, scatter / (scatter.diagonal().mean() + 1e-12), strength)
    return torch.linalg.solve_triangular(torch.linalg.cholesky(shrunk), identity, upper=False).T


def supported_share(labels: Tensor, dimensions: int) -> float:
    """How far the clusters' members can be trusted to show how an identity varies: few of them fit by chance."""
    differences = int((labels >= 0).sum() - labels.max() - 1)
    return differences / (differences + dimensions * DIFFERENCES_PER_DIMENSION)


def discriminants(features: Tensor, whitener: Tensor, dimensions: int, emphasis: float = 0) -> Tensor:
    """`whitener`, then the directions in which the centred `features` vary most, as in Fisher's LDA.

    After whitening, variance is mostly between identities, so with `emphasis` a direction with more of it weighs more.
    """
    variances, directions = torch.linalg.eigh(whitener.T @ (features.T @ features) @ whitener)
    weights = (variances.clamp(min=0) / (variances[-1] + 1e-12) + 1e-6) ** emphasis
    return whitener @ (directions * weights).flip(1)[:, :dimensions]


def blended(features: Tensor, matrices: list[Tensor], dimensions: int) -> Tensor:
    """One matrix whose products between the centred `features` are close to the mean of those of `matrices`."""
    both = torch.cat([matrix / (features @ matrix).norm() for matrix in matrices], 1)
    projected = features @ both
    return both @ torch.linalg.eigh(projected.T @ projected).eigenvectors.flip(1)[:, :dimensions] * len(features) ** 0.5
