"""Train in this process, or run the whole stage again in several."""

import sys
from collections.abc import Callable

from clepr.settings.methods import Training
from clepr.settings.schema import NO_SOURCE, Params
from clepr.training import processes


def check_processes(run: Params) -> None:
    if isinstance(run.method_settings, Training):
        processes.check_groups(run.method_settings, run.method, run.processes * run.machines)


def pretraining_shares(run: Params) -> bool:
    """Unless it is given BatchNorm groups, pre-training stays in one process and does not stand in the way."""
    return run.source != NO_SOURCE and run.pretrain.bn_group is not None


def train(run: Params, section: str, stage: str, work: Callable[[], None]) -> None:
    settings = getattr(run, section)
    can_share = pretraining_shares(run) if section == "pretrain" else isinstance(settings, Training)
    if processes.is_worker():
        with processes.joined():
            if isinstance(settings, Training):
                processes.check_groups(settings, section, processes.count())
            work()
    elif can_share and run.processes * run.machines > 1:
        processes.check_groups(settings, section, run.processes * run.machines)
        processes.launch(run, f"clepr.stages.{stage}", sys.argv[1:])
    else:
        work()
