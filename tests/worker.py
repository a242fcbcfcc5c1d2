"""Run by torchrun for test_processes: python -m tests.worker WEIGHTS FOLDER [die|long]."""

import os
import signal
import sys
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from clepr.training import processes
from clepr.training.loop import Trainer
from tests.helpers import ADAPTING, adapted, pretrained, synthetic, tiny_params

CASES = {method: {"method": method} for method in ADAPTING} | {
    "pretrain": {"method": "source_only"},
    "checked": {"method": "camera_contrast", "source": "none"},  # on a set that is large enough to hold some out
    "shrunk": {"method": "mmt", "mmt": {"clusters": 2}},
}
# Enough steps for a graph to be recorded and replayed on several GPUs.
LONG = {"method": "spcl", "source": "none", "spcl": {"steps": 15}}


def record(weights, start, case):
    """The first step's gradients, the curves and the final state of a case's last training."""
    seen, run = {}, Trainer.run

    def first_gradients(optimizer, *_):
        gradients = [parameter.grad.flatten() for parameter in optimizer.param_groups[0]["params"]]
        seen.setdefault("gradients", torch.cat(gradients))

    def recorded(self, *arguments):
        seen.clear()
        seen["curves"], seen["state"] = run(self, *arguments), self.method.state_dict()
        return seen["curves"]

    hook, Trainer.run = register_optimizer_step_pre_hook(first_gradients), recorded
    try:
        params = tiny_params(weights, **CASES.get(case, LONG))
        # Adam's first steps blow rounding up to the size of the rate.
        section = "pretrain" if case == "pretrain" else params.method
        params = params.overlay({section: {"lr": 1e-6}})
        if case == "pretrain":
            pretrained(params, synthetic(seed=1), start / "again")
        else:
            adapted(params, start, synthetic(84) if case == "checked" else None)
    finally:
        hook.remove()
        Trainer.run = run
    return seen


if __name__ == "__main__":
    weights, folder = sys.argv[1], Path(sys.argv[2])
    with processes.joined():
        if "die" in sys.argv and processes.rank():
            register_optimizer_step_pre_hook(lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        cases = ["long"] if "long" in sys.argv else CASES
        torch.save({case: record(weights, folder, case) for case in cases}, folder / f"rank{processes.rank()}.pt")
