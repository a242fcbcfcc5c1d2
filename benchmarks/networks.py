"""Training steps and extraction, on the fast path and off it. Weights and images are random."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measure import Measured, timed
from clepr.common.command import keep_freed_memory
from clepr.data.images import Images
from clepr.methods import METHODS
from clepr.methods.base import Labelled, Task
from clepr.methods.supervised import Supervised
from clepr.models.encoder import Architecture, Encoder
from clepr.models.inference import place
from clepr.settings.presets import preset_params
from clepr.settings.schema import Params
from clepr.training.engine import Engine
from clepr.training.loop import Trainer

IDENTITIES, SHOTS = 16, 16
LABELS = np.arange(IDENTITIES * SHOTS) % IDENTITIES


def patterns(size: tuple[int, int]) -> np.ndarray:
    rng = np.random.default_rng(0)
    coarse = rng.integers(0, 224, (IDENTITIES, 4, 2, 3), np.uint8)[LABELS]
    pixels = coarse.repeat(size[0] // 4, 1).repeat(size[1] // 2, 2)
    return pixels + rng.integers(0, 32, pixels.shape, np.uint8)


def new_encoder(params: Params, device: torch.device) -> Encoder:
    encoder = Encoder(Architecture(params.network.backbone, params.size.person))
    place(encoder, device)
    return encoder


def forward_operations(params: Params) -> float:
    encoder = new_encoder(params, torch.device("cpu")).eval()
    with FlopCounterMode(display=False) as counter:
        encoder(torch.zeros(1, *params.size.person, 3))
    return counter.get_total_flops()


def step(name: str, preset: str, compiled: bool = False) -> Iterator[Measured]:
    """A method's whole step: drawing, augmentation, losses, Adam, and teachers or memory."""
    keep_freed_memory()
    steps = 200 if torch.cuda.is_available() else 3 if preset == "paper" else 12
    own = {"steps": steps} | ({"clusters": IDENTITIES, "p0": 1} if name in TEACHING else {})
    if name == "mmt":
        del own["p0"]
    if name in ("pretrain", "cluster_contrast", "camera_contrast"):
        own |= {"batch_size": 64, "images_per_label": 4}
    params = preset_params(preset).overlay({name: own, "compile": compiled})
    engine = Engine(params)
    images = Images(patterns(params.size.person), engine.device, np.arange(len(LABELS)) // IDENTITIES % 4)

    def encoder(_: int = 0) -> Encoder:
        return new_encoder(params, engine.device)

    task = Task(images, Labelled(images, LABELS) if name == "pretrain" else None, engine, 0, encoder, encoder)
    method = METHODS.get(name, Supervised)(getattr(params, name), task)
    trainer = Trainer(method, engine, name)
    labelling = dataclasses.replace(method.relabel(0), labels=LABELS)
    first = timed(lambda: trainer.train_epoch(0, labelling))
    seconds = timed(lambda: trainer.train_epoch(1, labelling)) / steps
    batch = trainer.feeds[0].size
    operations = batch * forward_operations(params) * (8 if name in TEACHING else 3)
    note = f"{batch / seconds:,.0f} images/s" + (
        f"; compiling took {first - seconds * steps:.0f} s" if compiled else ""
    )
    yield Measured(f"step, {name}, {preset}{', compiled' * compiled}", seconds, note, operations)


def extraction(preset: str) -> Iterator[Measured]:
    keep_freed_memory()
    params = preset_params(preset)
    engine = Engine(params)
    encoder, images = new_encoder(params, engine.device), Images(patterns(params.size.person), engine.device)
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
