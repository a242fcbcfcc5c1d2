"""Pre-training, from a labelled source to its networks and their curves."""

from pathlib import Path
from typing import Any

import torch

from clepr.common.files import write_text
from clepr.data.prepared import Prepared
from clepr.methods.supervised import Supervised
from clepr.models.encoder import imagenet_encoder
from clepr.models.model_file import save_model
from clepr.models.start import earlier_model
from clepr.settings.params import NUMERICS
from clepr.settings.schema import Params
from clepr.training import processes
from clepr.training.engine import Engine
from clepr.training.loop import Trainer
from clepr.training.monitor import CurveMonitor
from clepr.training.resume import Checkpoint
from clepr.training.runs import curves_csv, labelled_source, network_path, resume_key, sampled_threshold, task_of

NETWORKS = (0, 1)


def pretrain(run: Params, engine: Engine, source: Prepared, folder: Path, checkpoint: Checkpoint) -> None:
    """Write the two source networks, or with no source ImageNet's one."""
    settings = _pretraining_settings(run)
    if not (labelled := labelled_source(source, engine)):
        torch.manual_seed(run.seed)
        if processes.rank() == 0:
            earlier = earlier_model(run.network)
            encoder = earlier.encoder if earlier else imagenet_encoder(run.network, source.size)
            save_model(network_path(folder, 0), encoder, settings)
        return
    images = engine.keep_on_device(labelled.images)
    monitor = CurveMonitor(source, engine, run.curve_images, pseudo_labels=False)
    for number in NETWORKS:
        name, seed = f"network{number + 1}", len(NETWORKS) * run.seed + number
        torch.manual_seed(seed)
        method = Supervised(run.pretrain, task_of(run, engine, images, labelled, seed, folder))
        own = checkpoint.named(name)
        curves = Trainer(method, engine, name).run(own, own.load(), monitor)
        encoder = method.current()
        threshold = sampled_threshold(engine, encoder, images, labelled.labels, "the source's labels")
        if processes.rank() == 0:
            save_model(
                network_path(folder, number), encoder, settings, threshold, engine.needs_float32(encoder, images)
            )
            write_text(folder / f"curves{number + 1}.csv", curves_csv(curves))


def pretraining_key(run: Params, source: Prepared) -> str:
    return resume_key(run, _pretraining_settings(run), [source], [], [Path(__file__)])


def _pretraining_settings(run: Params) -> dict[str, Any]:
    return run.model_dump(mode="json", include={"source", "seed", "network", "pretrain", *NUMERICS})
