"""Train in this process, or run the whole stage again in several."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from clepr.common.errors import InputError
from clepr.settings.schema import Params
from clepr.training import processes
from clepr.training.engine import Engine
from clepr.training.memory import Workload
from clepr.training.preflight import announce_training, fit_to_device


def was_shared_out(run: Params, work: Workload | None, stage: str) -> bool:
    """If the run asks for several processes, run the stage in them, and say so: this one then has nothing to do."""
    if not work or processes.is_worker() or run.processes * run.machines == 1:
        return False
    processes.check_groups(work.settings, work.section, run.processes * run.machines)
    processes.launch(run, f"clepr.stages.{stage}", sys.argv[1:])
    return True


@contextmanager
def engine_for(run: Params, work: Workload | None, repeats: int = 1) -> Iterator[Engine]:
    """An engine with its memory planned for `work`, which is done `repeats` times."""
    engine = Engine(run)
    if not work:
        yield engine
        return
    groups = work.settings.batch_size // (work.settings.bn_group or work.settings.batch_size)
    sharers = 1 if groups % processes.count() else processes.count()
    fit_to_device(engine, work, sharers)
    announce_training(engine, work, sharers, repeats)
    try:
        yield engine
    except torch.OutOfMemoryError:
        raise InputError(
            "The GPU ran out of memory. If another program took some, run again to resume, and the memory is "
            f"planned anew. Otherwise lower `{work.section}.batch_size`."
        ) from None
