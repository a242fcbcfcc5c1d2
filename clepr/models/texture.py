"""Colour and texture, read from a backbone's early stages.

ImageNet's last stage knows what kind of thing an image shows. Its early ones tell two of a kind apart far better.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STRIPES = (8, 8, 4)  # of the three stages that are read
SPREAD = 0.25  # of the Gaussian that favours a crop's middle over its background, as a share of the width
FLATTENING = 0.3  # 0 keeps the principal components' deviations, and 1 makes them equal


def early_stages(backbone: Any) -> list[int]:
    """Those at one, two and three quarters of the depth; none if timm cannot give their maps."""
    stages = len(getattr(backbone, "feature_info", ())) if hasattr(backbone, "prune_intermediate_layers") else 0
    return [(stages * quarters - 1) // 4 for quarters in (1, 2, 3)] if stages >= 4 else []


class StripeMeans(nn.Module):
    weights: Tensor  # (stripes, places of the map)

    def __init__(self, example: Tensor, stripes: int) -> None:
        super().__init__()
        _, channels, height, width = example.shape
        rows = F.adaptive_avg_pool1d(torch.eye(height), min(stripes, height)).T
        offsets = (torch.arange(width) + 0.5) / width - 0.5
        columns = (-0.5 * (offsets / SPREAD) ** 2).softmax(0)
        self.register_buffer("weights", (rows[:, :, None] * columns).flatten(1))
        self.norm = nn.BatchNorm1d(len(rows) * channels).requires_grad_(False)

    def forward(self, maps: Tensor) -> Tensor:
        """Standardised, and scaled so that each stage counts the same."""
        means = self.weights @ maps.detach().flatten(2).mT.float()
        return self.norm(means.flatten(1)) * self.norm.num_features**-0.5


class Texture(nn.Module):
    """The stripes' means on their principal components, as a unit vector. It is fitted, not trained."""

    components: Tensor

    def __init__(self, examples: list[Tensor], dimensions: int) -> None:
        super().__init__()
        stages = list(map(StripeMeans, examples, STRIPES))
        self.stages = nn.ModuleList(stages)
        inputs = sum(stage.norm.num_features for stage in stages)
        self.register_buffer("components", torch.zeros(inputs, min(dimensions, inputs)))

    def means(self, maps: list[Tensor]) -> Tensor:
        return torch.cat([stage(each) for stage, each in zip(self.stages, maps, strict=True)], 1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        return F.normalize(self.means(maps) @ self.components, dim=1)


def principal_components(means: Tensor, count: int) -> Tensor:
    _, deviations, directions = torch.svd_lowrank(F.normalize(means, dim=1), count)
    return directions * (deviations + 1e-3) ** -FLATTENING
