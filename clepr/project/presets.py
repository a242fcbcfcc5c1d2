"""Presets are overlays on the defaults, which are the papers' settings."""

import math
from typing import Any

from clepr.settings.fields import overlay
from clepr.settings.schema import Params

TEACHING = ("clepr", "p2lr", "mmt")
ADAPTING = (*TEACHING, "spcl", "cluster_contrast", "camera_contrast")
MARKET_IMAGES = 12_936
FEWEST_STEPS = 250


def _each(names: tuple[str, ...], **values: Any) -> dict[str, Any]:
    return dict.fromkeys(names, values)


SMALL_NETWORK = {
    "network": {"backbone": "resnet18.tv_in1k"},
    "camera_contrast": {
        "lr": 1.2e-3,
        "k1": 12,
        "k2": 3,
        "stripes": 4,
        "texture_share": 0.5,
        "proxy_weight": 1.5,
        "dimensions": 128,
    },
}
PRESETS: dict[str, list[dict[str, Any]]] = {
    "paper": [],
    "cpu": [
        SMALL_NETWORK,
        {"size": {"person": [128, 64], "vehicle": [96, 96]}, "curve_images": 1500},
        {"pretrain": {"epochs": 10, "steps": 50, "batch_size": 64, "warmup_epochs": 1, "decay_epochs": [7, 9]}},
        _each(ADAPTING, epochs=10, steps=100, decay_epochs=[], score_every=1),
        _each(TEACHING, teacher_momentum=0.99),
        _each(("cluster_contrast", "camera_contrast"), batch_size=64, images_per_label=4),
        {"camera_contrast": {"pad": 5}},
    ],
    "demo": [
        SMALL_NETWORK,
        {"size": {"person": [64, 32], "vehicle": [48, 48]}},
        {"pretrain": {"epochs": 4, "steps": 25, "warmup_epochs": 1, "decay_epochs": [3], "pad": 2}},
        _each(ADAPTING, epochs=6, steps=25, batch_size=32, images_per_label=4, decay_epochs=[], pad=2, score_every=1),
        _each(TEACHING, teacher_momentum=0.9, clusters=60),
        _each(("spcl", "cluster_contrast"), k1=12, k2=4),
    ],
}
DEMO_SETS = {name: {"path": f"data/demo/{name}"} for name in ("day", "dusk")}
DEMO_TASK = {"source": "day", "target": "dusk"}
DEMO_STUDY: dict[str, dict[str, Any]] = {
    "clepr_p0_05": {"method": "clepr", **DEMO_TASK, "p0": 0.5},
    "clepr_l1": {"method": "clepr", **DEMO_TASK, "clepr": {"contrast": "l1"}},
    "clepr_l3": {"method": "clepr", **DEMO_TASK, "clepr": {"contrast": "l3"}},
    **{method: {"method": method, **DEMO_TASK} for method in ADAPTING[1:]},
}


def preset_params(name: str) -> Params:
    params = Params()
    for values in PRESETS[name]:
        params = overlay(params, values)
    return params


def suited_to(params: Params, images: int) -> Params:
    """Schedules for a set that is no benchmark: the presets' are made for Market-1501's size.

    The steps double or halve with the images, and the number of clusters is estimated from the data.
    """
    scale = 2.0 ** math.trunc(math.log2(images / MARKET_IMAGES))
    for name in ADAPTING:
        section = getattr(params, name)
        steps = max(round(section.steps * scale), min(section.steps, math.ceil(FEWEST_STEPS / section.epochs)))
        values: dict[str, Any] = {"steps": steps}
        if name in TEACHING:
            # A teacher must forget its start within a shorter run too.
            forgetting = (1 - section.teacher_momentum) * max(section.steps / steps, 1)
            values |= {"clusters": "auto", "teacher_momentum": round(1 - forgetting, 4)}
        params = overlay(params, {name: values})
    return params
