"""From a method's name to its class and its settings."""

import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints

from clepr.common.errors import InputError, within
from clepr.methods.base import Method, Needs
from clepr.methods.files import BUILT_IN, PROJECT, method_file, method_files
from clepr.settings.methods import Training
from clepr.settings.params import NUMERICS, study_run
from clepr.settings.presets import BUDGETS, FALLBACKS
from clepr.settings.schema import NO_SOURCE, Params


def find_method(name: str) -> type[Method]:
    """The one subclass of `Method` that the method's file defines."""
    file = method_file(name)
    if file.parent == BUILT_IN:
        module = import_module(f"clepr.methods.builtin.{name}")
    else:
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        module = import_module(f"{PROJECT}.{name}")
    classes = [value for value in vars(module).values() if isinstance(value, type) and issubclass(value, Method)]
    own = [each for each in classes if each.__module__ == module.__name__]
    if len(own) != 1:
        raise InputError(
            f"{file} must define one subclass of `clepr.Method`, and it defines {len(own)}. "
            "If it is a helper, start its name with `_`."
        )
    return own[0]


def title_of(name: str) -> str:
    """Not an inherited title, or two methods would share a row of the report."""
    return vars(find_method(name)).get("title", name)


def settings_of(params: Params, name: str) -> Any:
    """A method's block of params.yaml, laid over its values in the project's preset."""
    method: Any = find_method(name)
    return _preset_settings(method, params.preset, name).overlay(params.method_blocks.get(name, {}), name)


@cache
def _preset_settings(method: Any, preset: str, name: str) -> Any:
    settings = get_type_hints(method)["settings"]().overlay(method.defaults, name)
    if isinstance(settings, Training):
        settings = settings.overlay(BUDGETS[preset])
    return settings.overlay(method.presets.get(preset) or method.presets.get(FALLBACKS.get(preset), {}), name)


def run_settings(run: Params) -> Any:
    """The settings of the method that `run` chooses, with the top-level `p0` among them."""
    settings = settings_of(run, run.method)
    if run.p0 is not None:
        if not hasattr(settings, "p0"):
            users = " and ".join(name for name in method_files() if hasattr(settings_of(run, name), "p0"))
            raise InputError(f"`p0` is a setting of {users}, not of {run.method}. Set it to null.")
        settings = settings.overlay({"p0": run.p0})
    settings.check(run.method)
    return settings


def needs_of(run: Params) -> Needs:
    return find_method(run.method).needs(run_settings(run), run.source != NO_SOURCE)


def resolved(run: Params) -> dict[str, Any]:
    """All that steers a run, as plain values."""
    shared = run.model_dump(
        mode="json", include={"method", "source", "target", "seed", "network", "pretrain", *NUMERICS}
    )
    return shared | {run.method: run_settings(run).model_dump(mode="json")}


def check_methods(params: Params) -> None:
    """Refuse a wrong value in any method's block, or in any run of the study."""
    for name in params.method_blocks:
        settings_of(params, name)
    run_settings(params)
    for name in params.study:
        with within(f"study.{name}"):
            run_settings(study_run(params, name))


def for_benchmark(params: Params, name: str, wanted: str | None, made_for: str | None = None) -> dict[str, Any]:
    """What to change in a method's block, which suits the benchmark `made_for`, for the `wanted` one."""
    method = find_method(name)
    scale = method.epoch_length(wanted) / method.epoch_length(made_for)
    return {} if scale == 1 else {name: {"steps": max(round(scale * settings_of(params, name).steps), 1)}}
