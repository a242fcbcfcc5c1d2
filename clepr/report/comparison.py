"""How a run's settings differ from a project's, a paper's or another run's."""

from collections import defaultdict
from typing import Any

from clepr.methods.registry import needs_of, resolved
from clepr.project.catalogue import Variant
from clepr.report.results import Result
from clepr.settings.schema import NO_SOURCE, Params

Repeats = list[Result]  # runs that differ only in their seed
# One only draws a curve. For the other, a local file stands in for the download, and its path says nothing.
IMMATERIAL = (".score_every", "network.weights")


def defining_settings(result: Result, settings: dict[str, Any] | None = None) -> dict[str, Any]:
    """Those that make it another experiment, and not a repeat: its own values, or those in `settings`."""
    blocks = ["network", result.method]
    if result.task[0] != NO_SOURCE and needs_of(Params().overlay(result.settings)).source_networks:
        blocks.append("pretrain")
    values = settings or result.settings
    named = {f"{block}.{key}": value for block in blocks for key, value in values[block].items()}
    return {name: value for name, value in named.items() if not name.endswith(IMMATERIAL)}


def changes(result: Result, base: Params) -> dict[str, Any]:
    usual = defining_settings(result, resolved(base.overlay({"method": result.method, "p0": None})))
    return {name: value for name, value in defining_settings(result).items() if value != usual.get(name)}


def label(result: Result, base: Params) -> str:
    changed = [f"{name.partition('.')[2]} = {value}" for name, value in changes(result, base).items()]
    return ", ".join([result.title, *changed])


def is_variant(result: Result, variant: Variant, base: Params) -> bool:
    return result.method == variant.method and not changes(result, base.overlay(variant.overrides))


def repeats(results: list[Result]) -> list[Repeats]:
    """With each seed once."""
    groups: dict[str, dict[int, Result]] = defaultdict(dict)
    for result in results:
        key = (result.task, result.method, defining_settings(result), result.settings["network"]["weights"])
        groups[repr(key)].setdefault(result.settings["seed"], result)
    return [list(group.values()) for group in groups.values()]
