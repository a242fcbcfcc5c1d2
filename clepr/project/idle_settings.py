"""Refuse an experiment that changes a setting which no run reads: it would record the old result as a new one."""

import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from clepr.common.errors import InputError
from clepr.common.files import read_json
from clepr.common.progress import log
from clepr.methods.registry import find_method, run_settings, settings_of
from clepr.project.pipeline import is_generated
from clepr.settings.params import YAML_LOADER, parse_params, study_run
from clepr.settings.schema import NO_SOURCE, Params


def earlier_params(baseline: str) -> Iterator[Params]:
    """Those of the commit that the experiment starts from, and those that `check` last let through."""
    committed = subprocess.run(["git", "show", f"{baseline}:./params.yaml"], capture_output=True).stdout
    with suppress(InputError, yaml.YAMLError):
        yield parse_params(yaml.load(committed, YAML_LOADER))
    with suppress(InputError, OSError, KeyError):
        lock = yaml.load(Path("dvc.lock").read_bytes(), YAML_LOADER)
        yield parse_params(lock["stages"]["check"]["params"]["params.yaml"])


def check_changes(params: Params, earlier: list[Params], prepared: Path) -> None:
    methods = list(params.method_blocks)
    before = []
    for each in earlier:
        with suppress(InputError):
            before.append(_flat(each, methods))
    for name, value in _flat(params, methods).items():
        if not before or any(values.get(name) == value for values in before):
            continue
        block, _, key = name.partition(".")
        advice = _idle_in_method(params, block, key) if block in methods else _idle(params, block, key, prepared)
        if advice:
            raise InputError(
                f"`{name}` cannot change any result: {advice}. Set it back to {before[0].get(name)} in params.yaml, "
                "or commit that file if you mean to keep it."
            )
        if block in methods and block != params.method:
            log.warning(f"`{name}` changes only runs of the study. The main experiment's method is {params.method}.")


def _flat(params: Params, methods: list[str]) -> dict[str, Any]:
    blocks = {name: settings_of(params, name).model_dump(mode="json") for name in methods}
    flat: dict[str, Any] = {}
    for block, value in (params.model_dump(mode="json") | blocks).items():
        flat |= {f"{block}.{key}": value[key] for key in value} if isinstance(value, dict) else {block: value}
    return flat


def _runs(params: Params) -> list[tuple[Params, dict[str, Any]]]:
    """Each run, with what it overrides."""
    return [(params, {}), *((study_run(params, name), overrides) for name, overrides in params.study.items())]


def _idle_in_method(params: Params, method: str, key: str) -> str | None:
    """Why no run reads this key of a method's block, and what would have an effect. None if a run does."""
    reasons = []
    for run, overrides in _runs(params):
        if run.method != method:
            continue
        settings = run_settings(run)
        if key == "p0" and run.p0 is not None:
            reasons.append("the top-level `p0` is used in its place")
        elif key in overrides.get(method, {}):
            reasons.append("the runs under `study` set their own")
        elif switch := find_method(method).unused(settings, run.source != NO_SOURCE).get(key):
            reasons.append(f"`{f'{method}.{switch}' if hasattr(settings, switch) else switch}` turns it off")
        else:
            return None
    if reasons:
        return reasons[0]
    twin = f"`{params.method}.{key}`, or " if hasattr(run_settings(params), key) else ""
    return f"the method is {params.method}. Set {twin}`method={method}`"


def _idle(params: Params, block: str, key: str, prepared: Path) -> str | None:
    """The same for the other blocks."""
    runs = [run for run, _ in _runs(params)]
    used = {name: params.all_sets[name] for run in runs for name in (run.source, run.target) if name != NO_SOURCE}
    if block == "preset":
        return "it only fills in settings that params.yaml lacks. `clepr init --preset` makes a project with another"
    if block == "pretrain" and all(run.source == NO_SOURCE for run in runs):
        twin = f", or `{params.method}.{key}`" if hasattr(run_settings(params), key) else ""
        return f"with no source, nothing is pre-trained. Set `source`{twin}"
    if block == "demo" and not any(is_generated(entry.path) for entry in used.values()):
        return "no run uses the generated sets. Set `source` or `target`"
    if block == "size":
        kinds = {entry.kind if entry.kind != "auto" else _kind(prepared / name) for name, entry in used.items()}
        if not kinds & {key, None}:
            return f"the images are of the other kind. Set `size.{kinds.pop()}`"
    if (block, key) == ("network", "last_stride") and not any(_is_resnet(run.network.backbone) for run in runs):
        return "it is for ResNets alone. Set `network.backbone`"
    return None


def _kind(folder: Path) -> str | None:
    return read_json(summary)["kind"] if (summary := folder / "summary.json").exists() else None


def _is_resnet(backbone: str) -> bool:
    import timm

    return timm.models.is_model_in_modules(backbone, ["resnet", "res2net", "resnest", "sknet"])
