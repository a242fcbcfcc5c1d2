"""Read params.yaml, check what no single value shows, and resolve it into runs."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from clepr.common.errors import InputError, suggestion
from clepr.settings.fields import overlay
from clepr.settings.methods import P2lr, Spcl, Training
from clepr.settings.schema import NO_SOURCE, Params

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
NUMERICS = ("precision", "deterministic", "compile")


def read_params(path: Path) -> Params:
    try:
        return parse_params(yaml.safe_load(path.read_bytes()))
    except (InputError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error}") from None


def parse_params(values: object) -> Params:
    params = overlay(Params(), values)
    _check_sets(params)
    main_run(params)
    for source in params.study_sources:
        _check_set_name(params, "study_sources", source, NO_SOURCE)
    for name in params.study:
        study_run(params, name)
    return params


def main_run(params: Params) -> Params:
    """The settings of one run, with `p0` moved into its method's section."""
    _check_set_name(params, "source", params.source, NO_SOURCE)
    _check_set_name(params, "target", params.target)
    for section in ("pretrain", params.method):
        _check_section(section, getattr(params, section))
    if params.network.ibn and not params.network.weights:
        raise InputError("`network.ibn` needs `network.weights`: timm has no IBN weights to download.")
    if params.p0 is None:
        return params
    if not isinstance(params.method_settings, P2lr):
        raise InputError(f"`p0` is a setting of clepr and p2lr, not of {params.method}. Set it to null.")
    return overlay(params, {"p0": None, params.method: {"p0": params.p0}})


def study_base(params: Params) -> Params:
    """What the study starts from: everything but the main experiment's own keys."""
    return dataclasses.replace(params, p0=None, seed=0)


def study_run(params: Params, name: str) -> Params:
    if name not in params.study:
        raise InputError(f"`study` has no run `{name}`. {suggestion(name, params.study)}")
    overrides = params.study[name]
    try:
        _check_name(name)
        run = overlay(study_base(params), overrides)
        for key in ("method", "source", "target"):
            if key not in overrides:
                raise InputError(f"`{key}` is missing.")
        for key in overrides.keys() - {"method", "source", "target", "p0", "seed", *NUMERICS}:
            if key not in ("network", "pretrain", run.method):
                raise InputError(f"`{key}` cannot be set by a run of {run.method}.")
        run = main_run(run)
        if run.source not in params.study_sources:
            raise InputError(f"add its source `{run.source}` to `study_sources`.")
    except InputError as error:
        raise InputError(f"study.{name}: {error}") from None
    return run


def resolved(run: Params, section: str | None = None) -> dict[str, Any]:
    """All that steers a run (or its `pretrain` section alone), as plain values."""
    keys = ["source", "pretrain"] if section else ["method", "source", "target", "pretrain", run.method]
    values = dataclasses.asdict(run)
    return {key: _plain(values[key]) for key in [*keys, "seed", "network", *NUMERICS]}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return list(value) if isinstance(value, tuple) else value


def _check_name(name: str) -> None:
    # Names become folders and parts of shell commands.
    if not NAME.fullmatch(name):
        raise InputError(f"the name `{name}` must be a letter followed by letters, digits, `_` or `-`.")


def _check_sets(params: Params) -> None:
    for name, data_set in params.all_sets.items():
        _check_name(name)
        section = f"{'csv_sets' if name in params.csv_sets else 'sets'}.{name}"
        if name == NO_SOURCE or (name in params.sets and name in params.csv_sets):
            raise InputError(f"the name of `{section}` is taken.")
        if not data_set.path:
            raise InputError(f"`{section}.path` is missing.")
        if (name in params.csv_sets) != bool(data_set.images):
            raise InputError(f"`{section}`: the sets under `csv_sets`, and only they, need `images`.")


def _check_set_name(params: Params, key: str, name: str, *also: str) -> None:
    valid = [*params.all_sets, *also]
    if name not in valid:
        raise InputError(f"`{key}` must name one of the sets, not `{name}`. {suggestion(name, valid)}")


def _check_section(name: str, section: object) -> None:
    if isinstance(section, Training):
        if section.batch_size < 2 * section.images_per_label:
            raise InputError(f"`{name}.batch_size` must be at least twice `{name}.images_per_label`.")
        if section.bn_group and section.batch_size % section.bn_group:
            raise InputError(f"`{name}.batch_size` must be a multiple of `{name}.bn_group`.")
    if isinstance(section, Spcl):
        if not section.radius_gap < section.radius < 1 - section.radius_gap:
            raise InputError("`spcl.radius` ± `spcl.radius_gap` must lie between 0 and 1.")
        if not (section.target_clusters or section.unclustered):
            raise InputError("`spcl.target_clusters` and `spcl.unclustered` cannot both be false.")
