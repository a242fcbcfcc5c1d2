"""BatchNorm in groups, for each domain, and re-estimated."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from clepr.models.encoder import Encoder


class GroupedBatchNorm(_BatchNorm):
    """Normalises each run of `size` images apart, as that many images on each of several GPUs would be.

    The running statistics follow the mean over the groups. A batch of one group or less is normalised whole.
    """

    def __init__(self, norm: Any, size: int) -> None:
        super().__init__(norm.num_features, norm.eps, norm.momentum, norm.affine)
        self._parameters, self._buffers = norm._parameters, norm._buffers
        self.size = size
        self.act = getattr(norm, "act", nn.Identity())  # timm keeps some activations inside the norm

    def _check_input_dim(self, input: Tensor) -> None:
        pass

    def forward(self: Any, input: Tensor) -> Tensor:
        groups, rest = divmod(len(input), self.size)
        if not self.training or groups < 2 or rest:
            return self.act(super().forward(input))
        self.num_batches_tracked.add_(1)
        normalise = self._as_formula if torch.compiler.is_compiling() else self._by_kernels
        return self.act(normalise(input, groups))

    def _by_kernels(self: Any, input: Tensor, groups: int) -> Tensor:
        means, variances = ([kept.clone() for _ in range(groups)] for kept in (self.running_mean, self.running_var))
        parts = [
            F.batch_norm(part, mean, variance, self.weight, self.bias, True, self.momentum, self.eps)
            for part, mean, variance in zip(input.chunk(groups), means, variances, strict=True)
        ]
        torch.mean(torch.stack(means), 0, out=self.running_mean)
        torch.mean(torch.stack(variances), 0, out=self.running_var)
        return torch.cat(parts)

    def _as_formula(self: Any, input: Tensor, groups: int) -> Tensor:
        """The compiler fuses this into kernels that take all groups at once."""
        last = input.movedim(1, -1)
        values = last.reshape(groups, -1, self.num_features).float()
        variance, mean = torch.var_mean(values, 1, correction=0, keepdim=True)
        with torch.no_grad():
            count = values.shape[1]
            self.running_mean.lerp_(mean.mean((0, 1)), self.momentum)
            self.running_var.lerp_(variance.mean((0, 1)) * count / (count - 1), self.momentum)
        output = (values - mean) * torch.rsqrt(variance + self.eps) * self.weight + self.bias
        return output.to(input.dtype).view(last.shape).movedim(-1, 1)


def batchnorms(module: nn.Module) -> list[Any]:
    return [layer for layer in module.modules() if isinstance(layer, _BatchNorm)]


def group_batchnorms(module: nn.Module, size: int) -> None:
    for name, layer in list(module.named_modules()):
        if isinstance(layer, _BatchNorm):
            module.set_submodule(name, GroupedBatchNorm(layer, size))


def with_own_batchnorms(encoder: Encoder) -> Encoder:
    """A twin that shares every weight but those of the BatchNorms: SpCL's domain-specific BatchNorm."""
    own = {id(parameter) for norm in batchnorms(encoder) for parameter in norm.parameters()}
    return copy.deepcopy(encoder, {id(p): p for p in encoder.parameters() if id(p) not in own})


@torch.no_grad()
def estimate_statistics(encoder: Encoder, batches: Iterable[Tensor], dtype: torch.dtype) -> None:
    """Replace the running statistics by their mean over `batches`."""
    momenta = {norm: norm.momentum for norm in batchnorms(encoder)}
    encoder.train()
    for count, pixels in enumerate(batches, 1):
        for norm in momenta:
            norm.momentum = 1 / count
        encoder.forward(pixels, dtype)  # past torch.compile, which would compile anew for each momentum
    for norm, momentum in momenta.items():
        norm.momentum = momentum
