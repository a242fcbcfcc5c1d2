"""Backbone, pooling and neck: from pixels to an embedding."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clepr.common.errors import InputError
from clepr.models.backbone import build_backbone
from clepr.models.checkpoints import load_weights
from clepr.models.texture import Texture, early_stages
from clepr.settings.schema import Network, Size


@dataclass(frozen=True)
class Architecture:
    backbone: str
    size: Size
    last_stride: int = 1
    ibn: bool = False
    pooling: str = "average"
    stripes: int = 1
    texture_dimensions: int = 0
    texture_share: float = 0.0  # of the embedding's squared length
    whitened_dimensions: int | None = None  # of a last, linear layer; None: there is none
    last_stage: bool = True  # False: the backbone ends with its early stages, if timm can tell those apart
    enlargement: float = 1.0  # of each image's sides, before the backbone; not for one that is built for a fixed size

    @property
    def area(self) -> int:
        """The pixels that the backbone works on for one image, at most."""
        return round(self.size[0] * self.size[1] * self.enlargement**2)


class Features(NamedTuple):
    pooled: Tensor  # the backbone's last maps, pooled over the image
    neck: Tensor  # those after a BatchNorm, which the papers call the neck

    @property
    def embedding(self) -> Tensor:
        return F.normalize(self.neck, dim=1)


class Encoder(nn.Module):
    """Takes (batch, height, width, 3) pixels from 0 to 255. All after the backbone is in float32."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture, download: bool = False) -> None:
        super().__init__()
        a = architecture
        self.backbone = build_backbone(a.backbone, a.size, a.last_stride, a.ibn, download)
        for name, key in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(name, 255 * torch.tensor(self.backbone.pretrained_cfg[key]))
        self.set_head(architecture)

    def set_head(self, architecture: Architecture) -> None:
        """New pooling and a new neck on the same backbone."""
        if self.backbone.pretrained_cfg.get("fixed_input_size"):
            architecture = dataclasses.replace(architecture, enlargement=1.0)
        self.architecture = architecture
        device = self.mean.device
        reads_early = architecture.texture_dimensions or not architecture.last_stage
        self.early_stages = early_stages(self.backbone) if reads_early else []
        self.is_cut = bool(self.early_stages) and not architecture.last_stage
        if self.is_cut:
            self.backbone.prune_intermediate_layers(self.early_stages, prune_norm=True)
        try:
            with torch.no_grad():
                self.eval()
                maps, early = self.maps(torch.zeros(1, *architecture.size, 3, device=device))
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"{architecture.backbone} cannot take this `size`: {error}") from error
        finally:
            self.train()
        self.stripes = min(architecture.stripes, maps.shape[2])
        self.dimensions = learnt_dimensions = maps.shape[1] * self.stripes
        has_texture = early and architecture.texture_dimensions
        self.texture = Texture(early, architecture.texture_dimensions).to(device) if has_texture else None
        if self.texture:
            self.dimensions += self.texture.components.shape[1]
        is_gem = architecture.pooling == "gem" and maps.shape[2:] != (1, 1)
        self.power = nn.Parameter(torch.tensor(3.0, device=device)) if is_gem else None
        self.neck = nn.BatchNorm1d(learnt_dimensions, device=device)
        self.neck.bias.requires_grad_(False)
        self.whitening: nn.Linear | None = None
        if architecture.whitened_dimensions:
            self._add_whitening(architecture.whitened_dimensions)

    @property
    def learnt_dimensions(self) -> int:
        return self.neck.num_features

    def _add_whitening(self, dimensions: int) -> nn.Linear:
        self.whitening = nn.Linear(self.dimensions, dimensions, device=self.mean.device)
        self.dimensions = dimensions
        return self.whitening

    def whiten(self, centre: Tensor, matrix: Tensor) -> None:
        """From now on the embedding is `(embedding - centre) @ matrix`, normalised."""
        self.architecture = dataclasses.replace(self.architecture, whitened_dimensions=matrix.shape[1])
        self._add_whitening(matrix.shape[1]).load_state_dict({"weight": matrix.T, "bias": -centre @ matrix})

    def without_last_layer(self) -> Tensor:
        """Take off the layer that `whiten` added, and return its matrix."""
        assert self.whitening
        layer, self.whitening = self.whitening.requires_grad_(False), None
        self.architecture = dataclasses.replace(self.architecture, whitened_dimensions=None)
        self.dimensions = layer.in_features
        return layer.weight.T

    def freeze_first_stage(self) -> None:
        """Stop training all that the first of the early maps depends on, which spares its backward pass."""
        if not self.early_stages:
            return
        weights = list(self.backbone.parameters())
        first = self.eval().early_maps(torch.zeros(1, *self.architecture.size, 3, device=self.mean.device))[0]
        for weight, gradient in zip(weights, torch.autograd.grad(first.sum(), weights, allow_unused=True), strict=True):
            weight.requires_grad_(gradient is None)
        self.train()

    def learnt_part(self, embeddings: Tensor) -> Tensor:
        """Unit vectors of all but the texture, before any whitening."""
        return F.normalize(embeddings[:, : self.learnt_dimensions], dim=1)

    def normalised(self, pixels: Tensor) -> Tensor:
        """As the backbone takes them."""
        images = ((pixels - self.mean) / self.deviation).permute(0, 3, 1, 2)
        if (enlargement := self.architecture.enlargement) == 1:
            return images
        return F.interpolate(images, scale_factor=enlargement, mode="bilinear")  # OpenCV 4 cannot run a `size`

    def maps(self, pixels: Tensor, dtype: torch.dtype = torch.float32) -> tuple[Tensor, list[Tensor]]:
        """The last stage's and the early ones', as (batch, channels, height, width). A transformer's last is 1×1."""
        if self.is_cut:
            early = self.early_maps(pixels, dtype)
            return early[-1], early
        with _computing_in(dtype, pixels.device):
            if self.early_stages:
                last, early = self.backbone.forward_intermediates(self.normalised(pixels), indices=self.early_stages)
            else:
                last, early = self.backbone.forward_features(self.normalised(pixels)), []
            if last.ndim != 4 or last.shape[1] != self.backbone.num_features:
                last = self.backbone.forward_head(last, pre_logits=True)[:, :, None, None]
        return last, early

    def early_maps(self, pixels: Tensor, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        """The same early maps, without running the last stage."""
        with _computing_in(dtype, pixels.device):
            only_these = {"indices": self.early_stages, "stop_early": True, "intermediates_only": True}
            return self.backbone.forward_intermediates(self.normalised(pixels), **only_these)

    def pool(self, maps: Tensor) -> Tensor:
        if self.power is not None:
            maps = maps.float().clamp(min=1e-6).log().mul(self.power).exp()  # quicker than pow
        parts = [part.mean((2, 3), dtype=torch.float32) for part in maps.tensor_split(self.stripes, 2)]
        pooled = torch.cat(parts, 1)
        return pooled if self.power is None else pooled.pow(1 / self.power)

    def forward(self, pixels: Tensor, dtype: torch.dtype = torch.float32) -> Features:
        """In training, the neck is the learnt part alone: no loss reaches the texture."""
        last, early = self.maps(pixels, dtype)
        pooled = self.pool(last)
        neck = self.neck(pooled)
        if self.training:
            if self.texture:
                self.texture.means(early)  # its BatchNorms follow the backbone as that learns
            return Features(pooled, neck)
        if self.texture:
            share = self.architecture.texture_share
            neck = torch.cat([F.normalize(neck, dim=1) * (1 - share) ** 0.5, self.texture(early) * share**0.5], 1)
        return Features(pooled, neck if self.whitening is None else self.whitening(F.normalize(neck, dim=1)))


def _computing_in(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    # Autocast's cache of weights would go stale inside a CUDA graph.
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)


def architecture_of(network: Network, size: Size, **head: Any) -> Architecture:
    return Architecture(network.backbone, size, network.last_stride, network.ibn, **head)


def imagenet_encoder(network: Network, size: Size) -> Encoder:
    encoder = Encoder(architecture_of(network, size), download=network.weights is None)
    if network.weights is not None:
        load_weights(encoder.backbone, Path(network.weights))
    return encoder
