"""Plan a device's memory from what a step really needs, counted on the network itself."""

import weakref
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from clepr.common.errors import InputError
from clepr.labels.neighbours import SCORES_PER_BLOCK
from clepr.methods.base import Needs
from clepr.models.encoder import Architecture, Encoder
from clepr.models.recompute import recomputing
from clepr.settings.methods import Training

GIB = 2**30
FRAGMENTATION = 1.15  # the allocator holds more than the tensors do
WORKSPACES = GIB  # of cuDNN, cuBLAS and faiss, and the losses' own tensors
EMBEDDING_COPIES = 5  # of the target's, that labelling holds at once
ADAM_COPIES = 2


@dataclass(frozen=True)
class MemoryPlan:
    need: int = 0  # bytes
    recomputes: bool = False
    spare: int = 0  # bytes that the image stores may take


@dataclass(frozen=True)
class Workload:
    """One training, as far as its memory and its time can be told before it starts."""

    section: str  # of params.yaml
    settings: Training
    needs: Needs
    architecture: Architecture
    images: int  # that are trained on
    scored_images: int = 0  # for each point of the mAP curve


def plan_memory(work: Workload, dtype: torch.dtype, free: int, processes: int = 1) -> MemoryPlan:
    """The step comes first, then recomputing its activations, and the stores get what is left, if anything."""
    batch = -(-work.settings.batch_size // processes)
    for recomputes in (False, True):
        if (need := bytes_needed(work, dtype, batch, recomputes)) <= free:
            break
    return MemoryPlan(need, recomputes, free - need)


def check_fits(plan: MemoryPlan, work: Workload, dtype: torch.dtype, processes: int = 1) -> None:
    """Refuse a run that cannot fit, and name the largest halving of its batch that would."""
    if plan.spare >= 0:
        return
    free, settings = plan.need + plan.spare, work.settings
    advice = "Choose a smaller `size` or `network.backbone`."
    batch = settings.batch_size // 2
    while batch >= max(2 * settings.images_per_label, settings.bn_group or 0):
        if bytes_needed(work, dtype, -(-batch // processes), True) <= free:
            advice = f"Set `{work.section}.batch_size` to {batch}, which changes the result."
            break
        batch //= 2
    if dtype == torch.float32:
        advice += " `precision: auto` halves the need."
    raise InputError(
        f"`{work.section}.batch_size` = {settings.batch_size} needs {plan.need / GIB:.1f} GiB of the GPU, even with "
        f"its activations recomputed, and {free / GIB:.1f} GiB are free. {advice}"
    )


def bytes_needed(work: Workload, dtype: torch.dtype, batch: int, recomputes: bool) -> int:
    """Steps and labelling take turns, so the larger of the two counts."""
    needs, encoder = work.needs, _encoder(work.architecture)
    weights = sum(parameter.nbytes for parameter in encoder.parameters())
    kept = weights * (needs.students * (1 + ADAM_COPIES) + needs.teachers)
    embeddings = 4 * work.images * encoder.dimensions
    step = step_bytes(work.architecture, dtype, batch, needs.trained_batches, recomputes) + embeddings
    labelling = 4 * SCORES_PER_BLOCK["cuda"] + EMBEDDING_COPIES * embeddings
    return round(kept + FRAGMENTATION * max(step, labelling) + WORKSPACES)


@cache
def step_bytes(architecture: Architecture, dtype: torch.dtype, batch: int, passes: int, recomputes: bool) -> int:
    """The peak of `passes` forward passes and their backward pass. Fake tensors have sizes, and compute nothing."""
    encoder = _encoder(architecture)
    with FakeTensorMode(allow_non_fake_inputs=True) as fake, _PeakBytes() as counter:
        weights: Any = {name: fake.from_tensor(tensor) for name, tensor in encoder.state_dict(keep_vars=True).items()}
        pixels = torch.empty(batch, *architecture.size, 3)
        with torch.nn.utils.stateless._reparametrize_module(encoder, weights):
            with recomputing(encoder) if recomputes else nullcontext():
                loss = torch.stack([encoder(pixels, dtype).neck.sum() for _ in range(passes)]).sum()
            loss.backward()
    return counter.peak


@cache
def _encoder(architecture: Architecture) -> Encoder:
    with torch.random.fork_rng(devices=[]):
        return Encoder(architecture)


class _PeakBytes(TorchDispatchMode):
    """The most bytes that operations' results hold at one time."""

    def __init__(self) -> None:
        super().__init__()
        self.live: dict[int, int] = {}
        self.peak = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        inputs = {id(each.untyped_storage()) for each in tree_leaves(args) if isinstance(each, Tensor)}
        for storage in (each.untyped_storage() for each in tree_leaves(result) if isinstance(each, Tensor)):
            if id(storage) not in inputs and id(storage) not in self.live:
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        self.peak = max(self.peak, sum(self.live.values()))
        return result
