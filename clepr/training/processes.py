"""Several processes under torchrun. With one, each function here does nothing."""

import ctypes
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn

from clepr.common.errors import InputError
from clepr.common.hardware import best_device
from clepr.common.threads import cores
from clepr.models.batchnorm import batchnorms
from clepr.settings.methods import Training
from clepr.settings.schema import Params

PR_SET_PDEATHSIG = 1
LONGEST_WAIT = timedelta(days=7)  # for a process that has a large folder to read


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return int(os.environ["RANK"]) if is_worker() else 0


def wait_for_all() -> None:
    if count() > 1:
        distributed.barrier()


def is_worker() -> bool:
    return "LOCAL_RANK" in os.environ


def check_groups(settings: Training, section: str, processes: int) -> None:
    group = settings.bn_group or settings.batch_size
    if (settings.batch_size // group) % processes:
        raise InputError(
            f"{processes} processes would split a BatchNorm group: a batch of {settings.batch_size} has "
            f"{settings.batch_size // group} of {group} images. Change `processes`, or `{section}.bn_group`, "
            "which changes the result."
        )


def _check_gpus(processes: int, setting: str) -> None:
    if 0 < torch.cuda.device_count() < processes:
        raise InputError(f"`{setting}` is {processes}, and there are {torch.cuda.device_count()} GPUs.")


def launch(params: Params, module: str, arguments: list[str]) -> None:
    """Run a stage again under torchrun, as the first machine."""
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    _check_gpus(params.processes, "processes")
    host, _, port = params.address.rpartition(":")
    if not (host and port.isdecimal()):
        raise InputError(f"`address` must be host:port, not {params.address!r}.")
    if params.machines == 1:
        place = ["--standalone", "--local-addr=127.0.0.1"]  # a free port, so that two runs never meet
    else:
        place = [f"--nnodes={params.machines}", "--node-rank=0", f"--master-addr={host}", f"--master-port={port}"]
    os.environ.setdefault("OMP_NUM_THREADS", str(max(cores() // params.processes, 1)))
    try:
        run.main([*place, f"--nproc-per-node={params.processes}", "-m", module, *arguments])
    except ChildFailedError as error:
        number, failure = error.get_first_failure()
        cause = failure.signal_name() if failure.exitcode < 0 else "the error above"
        raise InputError(f"Process {number} stopped with {cause}. Run again to resume.") from None


@contextmanager
def joined(sends_tensors: bool = True) -> Iterator[None]:
    """Without `sends_tensors`, the processes pass only objects, and may wait long for each other."""
    if not is_worker():
        yield
        return
    if sys.platform == "linux":  # a killed launcher must not leave workers that hold the resume state
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    _check_gpus(int(os.environ.get("LOCAL_WORLD_SIZE", 1)), "--nproc-per-node")
    device = best_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
        os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0")  # as torch asks for CUDA graphs
    backend = "nccl" if device.type == "cuda" and sends_tensors else "gloo"
    distributed.init_process_group(backend, timeout=None if sends_tensors else LONGEST_WAIT)
    yield
    gc.collect()  # NCCL cannot shut down while a graph holds its work
    distributed.destroy_process_group()


def from_first[T](value: T) -> T:
    """The first process's value, on all of them. Tensors in it must be on the CPU."""
    if count() == 1:
        return value
    box = [value]
    distributed.broadcast_object_list(box)
    return box[0]


def to_first[T](value: T) -> list[T]:
    """On the first process, the values of all, in order. The others get an empty list."""
    if count() == 1:
        return [value]
    values = [value] * count() if rank() == 0 else None
    distributed.gather_object(value, values)
    return values or []


def gather(local: Tensor) -> Tensor:
    """All processes' rows, in order. The own ones keep their gradient."""
    parts = [torch.empty_like(local) for _ in range(count())]
    distributed.all_gather(parts, local.detach().contiguous())
    own = parts[rank()] = local.clone()
    if own.requires_grad:
        own.register_hook(lambda gradient: gradient * len(parts))  # DistributedDataParallel averages; we need the sum
    return torch.cat(parts)


def add_up(tensor: Tensor) -> Tensor:
    if count() > 1:
        distributed.all_reduce(tensor)
    return tensor


def with_shared_gradients(module: nn.Module) -> Any:
    if count() == 1:
        return module
    # Running statistics are averaged once an epoch instead, and memories are equal anyway.
    nn.parallel.DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(
        module, [name for name, _ in module.named_buffers()]
    )
    shared = nn.parallel.DistributedDataParallel(module)
    shared._set_ddp_runtime_logging_sample_rate(2**31 - 1)  # timing a step would break its recording as a graph
    return shared


def average_statistics(module: nn.Module) -> None:
    """Running statistics are linear in the batches', so this equals averaging them at every step."""
    if count() > 1:
        for norm in batchnorms(module):
            for statistic in (norm.running_mean, norm.running_var):
                add_up(statistic).div_(count())
