"""Inputs for a rehearsal: generated images in Market-1501's layout, and a tiny network with random weights."""

from pathlib import Path

import timm
import torch
from safetensors.torch import save_file

from benchmarks.networks import TRAINED
from clepr.demo.domains import write_domain
from clepr.settings.presets import preset_params
from clepr.settings.schema import Demo, Params

SHORT = {"epochs": 2, "steps": 3, "batch_size": 16, "images_per_label": 4, "bn_group": None}


def toy_inputs(folder: Path) -> tuple[Params, Path]:
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet", zero_init_last=False).state_dict(), folder / "weights.safetensors")
    write_domain(folder / "images", "day", Demo(identities=10, test_identities=4, cameras=2))
    network = {"backbone": "test_resnet", "weights": str(folder / "weights.safetensors")}
    params = preset_params("paper").overlay({"network": network, "size": {"person": [32, 16]}})
    few_neighbours = dict.fromkeys(("spcl", "cluster_contrast"), {"k1": 6, "k2": 2, "min_points": 3})  # noqa: RUF024
    return params.overlay(dict.fromkeys(TRAINED, SHORT)).overlay(few_neighbours), folder / "images"
