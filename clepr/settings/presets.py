"""Presets are overlays on the defaults, which are the papers' settings. A method's file may add its own."""

from typing import Any

from clepr.settings.schema import Params

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "cpu": {
        "network": {"backbone": "resnet18.tv_in1k"},
        "size": {"person": [128, 64], "vehicle": [96, 96]},
        "curve_images": 1500,
        "pretrain": {"epochs": 10, "steps": 50, "batch_size": 64, "warmup_epochs": 1, "decay_epochs": [7, 9]},
    },
    "demo": {
        "network": {"backbone": "resnet18.tv_in1k"},
        "size": {"person": [64, 32], "vehicle": [48, 48]},
        "pretrain": {"epochs": 4, "steps": 25, "warmup_epochs": 1, "decay_epochs": [3], "pad": 2},
    },
}
# Every method that trains gets the same budget, so that they can be compared.
SHORT_RUN = {"images_per_label": 4, "decay_epochs": [], "score_every": 1}
BUDGETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "cpu": SHORT_RUN | {"epochs": 10, "steps": 100, "batch_size": 64},
    "demo": SHORT_RUN | {"epochs": 6, "steps": 25, "batch_size": 32, "pad": 2},
}
# `quick` is `cpu`, except for a method that has values of its own for it.
PRESETS["quick"], BUDGETS["quick"] = PRESETS["cpu"], BUDGETS["cpu"]
FALLBACKS = {"quick": "cpu"}


def preset_params(name: str) -> Params:
    return Params().overlay({"preset": name}).overlay(PRESETS[name])
