"""Training steps and extraction, on the fast path and off it. Weights and images are random."""

import dataclasses
import gc
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measure import Measured, peak_gb, timed
from clepr.common.command import keep_freed_memory
from clepr.common.errors import InputError
from clepr.common.hardware import free_memory
from clepr.data.images import Images
from clepr.data.sightings import Sightings
from clepr.methods.base import Labelled, Task
from clepr.methods.files import built_in_names
from clepr.methods.registry import find_method, needs_of, settings_of
from clepr.methods.supervised import Supervised
from clepr.models.encoder import Encoder, architecture_of
from clepr.models.inference import place
from clepr.settings.presets import preset_params
from clepr.settings.schema import Params
from clepr.training import preflight
from clepr.training.engine import Engine
from clepr.training.loop import Trainer
from clepr.training.memory import GIB, Workload

TRAINED = ["pretrain", *(name for name in built_in_names() if needs_of(Params(method=name)).students)]
IDENTITIES, SHOTS = 16, 16
LABELS = np.arange(IDENTITIES * SHOTS) % IDENTITIES


def patterns(size: tuple[int, int]) -> np.ndarray:
    rng = np.random.default_rng(0)
    coarse = rng.integers(0, 224, (IDENTITIES, 4, 2, 3), np.uint8)[LABELS]
    pixels = coarse.repeat(size[0] // 4, 1).repeat(size[1] // 2, 2)
    return pixels + rng.integers(0, 32, pixels.shape, np.uint8)


def new_encoder(params: Params, device: torch.device) -> Encoder:
    return place(Encoder(architecture_of(params.network, params.size.person)), device)


def forward_operations(params: Params) -> float:
    encoder = new_encoder(params, torch.device("cpu")).eval()
    with FlopCounterMode(display=False) as counter:
        encoder(torch.zeros(1, *params.size.person, 3))
    return counter.get_total_flops()


class Stepper:
    """A method's whole step: drawing, augmentation, losses, Adam, and teachers or memory."""

    def __init__(self, name: str, params: Params, steps: int, fast: bool = True) -> None:
        keep_freed_memory()
        own = params.pretrain if name == "pretrain" else settings_of(params, name)
        changes = {"steps": steps, "clusters": IDENTITIES, "p0": 1}
        params = params.overlay({name: {key: value for key, value in changes.items() if hasattr(own, key)}})
        self.engine = engine = Engine(params if fast else params.overlay({"precision": "float32"}))
        engine.uses_graphs &= fast
        extent = params.size.person, len(LABELS), 0
        adapting = name != "pretrain" and preflight.adaptation(params.overlay({"method": name}), *extent)
        self.work: Workload = adapting or preflight.pretraining(params, *extent)
        preflight.fit_to_device(engine, self.work, 1)
        cameras = Sightings.of_cameras(np.arange(len(LABELS)) // IDENTITIES % 4)
        images = engine.keep_on_device(Images(patterns(params.size.person), engine.device, cameras))

        def encoder(_: int = 0) -> Encoder:
            return new_encoder(params, engine.device)

        torch.manual_seed(0)
        task = Task(images, None if adapting else Labelled(images, LABELS), engine, 0, encoder, encoder)
        method = (find_method(name) if adapting else Supervised)(self.work.settings, task)
        self.trainer = Trainer(method, engine, name)
        self.labelling = dataclasses.replace(method.relabel(0), labels=LABELS)

    def seconds(self) -> tuple[float, float]:
        """Of a step, and of what the first epoch takes longer than the second."""
        first, second = (timed(partial(self.trainer.train_epoch, epoch, self.labelling)) for epoch in (0, 1))
        return second / self.work.settings.steps, first - second


def step(name: str, preset: str, compiled: bool = False) -> Iterator[Measured]:
    """With batches of 64, so that the methods can be compared."""
    params = preset_params(preset).overlay({name: {"batch_size": 64, "images_per_label": 4}, "compile": compiled})
    stepper = Stepper(name, params, 200 if torch.cuda.is_available() else 3 if preset == "paper" else 12)
    (seconds, warming), needs = stepper.seconds(), stepper.work.needs
    operations = 64 * forward_operations(params) * (3 * needs.students + needs.teachers)
    title, note = f"step, {name}, {preset}", f"{64 / seconds:,.0f} images/s"
    if compiled:
        title, note = f"{title}, compiled", f"{note}; compiling took {warming:.0f} s"
    yield Measured(title, seconds, note, operations)


def on_and_off(name: str, params: Params) -> Iterator[list[str]]:
    """At the method's own batch. Off is float32 with no graphs. Neither is compiled, which only long runs repay."""
    for word, fast, steps in (("on", True, 40), ("off", False, 8)):
        gc.collect()
        try:
            stepper = Stepper(name, params, steps if torch.cuda.is_available() else 2, fast)
        except InputError as error:
            if fast:
                raise
            yield [name, word, str(error), "", "", ""]
            continue
        engine, batch = stepper.engine, stepper.work.settings.batch_size
        if engine.is_gpu:
            free_memory(engine.device)
            torch.cuda.reset_peak_memory_stats()
        seconds = stepper.seconds()[0]
        peak = torch.cuda.max_memory_reserved() if engine.is_gpu else 1e9 * peak_gb()
        planned = f"{engine.memory.need / GIB:.1f}" + (", recomputing" if engine.memory.recomputes else "")
        yield [name, word, f"{1000 * seconds:.1f}", f"{batch / seconds:,.0f}", f"{peak / GIB:.1f}", planned]
        del stepper


def extraction(preset: str) -> Iterator[Measured]:
    keep_freed_memory()
    params = preset_params(preset)
    engine = Engine(params)
    encoder, images = new_encoder(params, engine.device), Images(patterns(params.size.person), engine.device)
    if engine.is_gpu:
        images.upload()
    count = 12_800 if torch.cuda.is_available() else 256 if preset == "paper" else 2048
    engine.embed(encoder, images)
    seconds = timed(lambda: engine.embed(encoder, images, np.arange(count) % len(images)), 3)
    note = f"{count / seconds:,.0f} images/s"
    yield Measured(f"extraction, {preset}", seconds, note, count * forward_operations(params))


def plain(preset: str) -> Iterator[Measured]:
    """The fast path off, as the papers' code runs: float32, channels first, plain Adam, one launch at a time."""
    params = preset_params(preset)
    device = Engine(params).device
    network = new_encoder(params, device).backbone.to(memory_format=torch.contiguous_format)
    optimizer = torch.optim.Adam(network.parameters())
    batch = torch.randn(64, 3, *params.size.person, device=device)

    def train() -> None:
        optimizer.zero_grad()
        network(batch).square().mean().backward()
        optimizer.step()

    @torch.no_grad()
    def extract() -> None:
        network.eval()(batch)

    for name, work, passes in (("step, one network", train, 3), ("extraction", extract, 1)):
        work()
        seconds = timed(work, 30 if device.type == "cuda" else 3)
        operations = passes * len(batch) * forward_operations(params)
        yield Measured(f"{name}, {preset}, fast path off", seconds, f"{len(batch) / seconds:,.0f} images/s", operations)
