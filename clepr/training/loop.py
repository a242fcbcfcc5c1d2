"""The one loop: pre-training and every method run through it."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clepr.common.errors import InputError
from clepr.common.progress import clock, log, track
from clepr.methods.base import Labelling, Method
from clepr.models.batchnorm import group_batchnorms
from clepr.models.encoder import Encoder
from clepr.models.inference import place
from clepr.models.recompute import recomputing
from clepr.settings.methods import Training
from clepr.training import processes
from clepr.training.engine import Engine
from clepr.training.feed import Drawn, Feed
from clepr.training.graphs import Replayed, on_side_stream
from clepr.training.resume import Checkpoint

Row = dict[str, float]
Monitor = Callable[[Method, int, Labelling, np.ndarray], Row]  # the array: the previous epoch's labels
Watcher = Callable[[list[Row], list[str]], None]  # the rows so far, and which of their columns are losses
STEPS_BETWEEN_CHECKS = 50  # a check makes the host wait for the GPU
LOGGED = {"loss": "{:.3f}", "clusters": "{:,}", "unclustered": "{:,}", "mAP": "{:.1f}"}


def learning_rate(settings: Training, step: int) -> float:
    epoch, rate = step / settings.steps, settings.lr
    if epoch < settings.warmup_epochs:
        rate *= 0.01 + 0.99 * epoch / settings.warmup_epochs
    if (share_left := 1 - epoch / settings.epochs) < settings.anneal:
        rate *= share_left / settings.anneal
    decays = len([start for start in settings.decay_epochs if epoch >= start])
    return rate * 0.1**decays


class Trainer:
    def __init__(self, method: Method, engine: Engine, title: str, watcher: Watcher | None = None) -> None:
        self.method, self.engine, self.title, self.watcher = method, engine, title, watcher
        self.settings: Training = method.settings
        if self.settings.bn_group:
            group_batchnorms(method, self.settings.bn_group)
        place(method, engine.device)
        if engine.compiles(self.settings.epochs * self.settings.steps):
            for module in method.modules():
                if isinstance(module, Encoder):
                    module.compile(dynamic=False)
        trained = [parameter for parameter in method.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.Adam(trained, weight_decay=self.settings.weight_decay, fused=True)
        # float16 rounds small gradients to zero, so there the loss is scaled up for the backward pass.
        self.scaler = torch.amp.GradScaler(engine.device.type, enabled=engine.dtype == torch.float16)
        with on_side_stream() if engine.uses_graphs else nullcontext():
            self.forward = processes.with_shared_gradients(method.train())
        self.saved_epochs = 0
        self.names: list[str] = []  # of the terms that a step returns

    def run(self, checkpoint: Checkpoint, state: dict[str, Any] | None, monitor: Monitor) -> list[Row]:
        """Train from the checkpoint's `state`, if any, to the last epoch. Return one row of the curves for each."""
        method, epochs = self.method, self.settings.epochs
        parts: dict[str, Any] = {"method": method, "optimizer": self.optimizer, "scaler": self.scaler}
        curves: list[Row] = []
        if state:
            for name, part in parts.items():
                if saved := state.pop(name):  # a card with bfloat16 leaves nothing for the scaler
                    part.load_state_dict(saved)
            curves, self.saved_epochs = state["curves"], len(state["curves"])
            self.names = state["names"]
            log.info(f"{self.title}: resuming after epoch {len(curves)} of {epochs}")
        start, first = time.monotonic(), len(curves)
        for epoch in range(first, epochs):
            previous = method.labels.cpu().numpy().copy()
            labelling = processes.from_first(method.relabel(epoch))
            losses = self.train_epoch(epoch, labelling)
            curves.append({"epoch": epoch + 1} | losses | monitor(method, epoch, labelling, previous))
            if checkpoint.is_due() or len(curves) == epochs:
                progress = {"curves": curves, "names": self.names}
                checkpoint.save({name: part.state_dict() for name, part in parts.items()} | progress)
                self.saved_epochs = len(curves)
            if self.watcher and processes.rank() == 0:
                self.watcher(curves, self.names)
            spent = time.monotonic() - start
            figures = [f"{name} {form.format(curves[-1][name])}" for name, form in LOGGED.items() if name in curves[-1]]
            left = spent / (epoch + 1 - first) * (epochs - epoch - 1)
            log.info(f"{self.title} {epoch + 1}/{epochs}: {', '.join(figures)} [{clock(spent)}, {clock(left)} left]")
        return curves

    def train_epoch(self, epoch: int, labelling: Labelling) -> Row:
        """The mean of each term. All randomness comes from the seed and the epoch, so none needs saving."""
        method, settings = self.method, self.settings
        rng = np.random.default_rng([method.task.seed, epoch])
        torch.manual_seed(int(rng.integers(2**63)))
        sets = method.begin_epoch(labelling)
        if not settings.steps:
            return {}
        self.feeds = [Feed(data, settings, method.views, rng) for data in sets]
        self.check_feeds()
        self.check_parameters()
        step_function: Any = Replayed(self.gradients) if self.engine.uses_graphs else self.gradients
        terms: list[Tensor] = []
        for step in track(range(settings.steps), f"{self.title} {epoch + 1}/{settings.epochs}", settings.steps):
            number = epoch * settings.steps + step
            terms.append(step_function([feed.draw() for feed in self.feeds]))
            self.optimizer.param_groups[0]["lr"] = learning_rate(settings, number)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            method.after_step(number)
            if (step + 1) % STEPS_BETWEEN_CHECKS == 0:
                self.check_finite(torch.stack(terms), epoch)
        self.check_finite(torch.stack(terms), epoch)
        processes.average_statistics(method)
        if not torch.stack([tensor.isfinite().all() for tensor in method.state_dict().values()]).all():
            raise self.diverged("A weight", epoch, settings.steps - 1)
        if method.resets_optimizer:
            self.optimizer.state.clear()
        self.optimizer.zero_grad()
        return dict(zip(self.names, torch.stack(terms).mean(0).tolist(), strict=True))

    def gradients(self, drawn: list[Drawn]) -> Tensor:
        self.optimizer.zero_grad()
        batches = [feed.batch(each, self.engine.dtype) for feed, each in zip(self.feeds, drawn, strict=True)]
        with recomputing(self.method) if self.engine.memory.recomputes else nullcontext():
            terms = self.forward(*batches)
        self.scaler.scale(terms["loss"]).backward()
        self.names = list(terms)
        return torch.stack(list(terms.values())).detach()

    def check_feeds(self) -> None:
        for feed in self.feeds:
            labels = len(feed.sampler.members)
            if labels < 2:
                raise InputError(
                    f"{self.title}: the images fall into one cluster or none. They are too few or too alike."
                )
            if feed.size < self.settings.batch_size:
                log.info(f"{self.title}: only {labels} labels, so the batch shrinks to {feed.size} images")

    def check_parameters(self) -> None:
        known = set(self.optimizer.param_groups[0]["params"])
        for name, parameter in self.method.named_parameters():
            if parameter.requires_grad and parameter not in known:
                raise InputError(
                    f"{self.title}: `{name}` was made after `__init__`, so the optimiser would never train it. "
                    "Make it there, with room for the most clusters, and fill it in place."
                )

    def check_finite(self, terms: Tensor, epoch: int) -> None:
        if broken := (~terms.isfinite()).nonzero().tolist():
            step, term = broken[0]
            raise self.diverged(f"`{self.names[term]}`", epoch, step)

    def diverged(self, what: str, epoch: int, step: int) -> InputError:
        message = f"{self.title}: {what} is not finite at step {step + 1} of epoch {epoch + 1}. Try a lower `lr`"
        if self.engine.dtype == torch.float16:
            message += ", or `precision: float32`"
        if self.saved_epochs:
            message += f". The state after epoch {self.saved_epochs} is kept in data/resume"
        return InputError(f"{message}.")
