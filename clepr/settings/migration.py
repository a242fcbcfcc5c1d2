"""Bring the values of an older params.yaml to the present format."""

from typing import Any

from clepr.settings.presets import PRESETS, preset_params
from clepr.settings.schema import VERSION, Params


def from_version_1(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not name its preset, and gave each CSV an `images` folder for DVC to watch."""
    values = values | {"version": VERSION, "preset": values.get("preset") or _nearest_preset(values)}
    if isinstance(listed := values.get("csv_sets"), dict):
        values["csv_sets"] = {name: _without(entry, "images") for name, entry in listed.items()}
    return values


def _without(entry: object, key: str) -> object:
    return {name: value for name, value in entry.items() if name != key} if isinstance(entry, dict) else entry


def _nearest_preset(values: dict[str, Any]) -> str:
    """The preset that agrees with most of the settings in which presets differ."""
    written = Params().overlay({key: values[key] for key in PRESETS["cpu"] if key in values})

    def marks(params: Params) -> list[object]:
        return [params.network.backbone, params.curve_images, *params.size, *params.pretrain]

    def agreement(preset: str) -> int:
        return sum(own == usual for own, usual in zip(marks(written), marks(preset_params(preset)), strict=True))

    return max(PRESETS, key=agreement)
