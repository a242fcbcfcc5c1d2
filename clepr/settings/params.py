"""Read params.yaml, check what no single value shows, and resolve it into runs."""

import re
from pathlib import Path

import yaml

from clepr.common.errors import InputError, suggestion, within
from clepr.common.files import check_version
from clepr.settings.migration import from_version_1
from clepr.settings.presets import preset_params
from clepr.settings.schema import NO_SOURCE, VERSION, Params

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
NUMERICS = ("precision", "deterministic", "compile")
YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_params(path: Path) -> Params:
    with within(str(path), yaml.YAMLError):
        return parse_params(yaml.load(path.read_bytes(), YAML_LOADER))


def parse_params(values: object) -> Params:
    if not isinstance(values, dict):
        raise InputError(f"the file must hold `key: value` lines, not {values!r}.")
    version = Params().overlay({"version": values.get("version", 1)}).version
    check_version("the file", version, VERSION)
    if version == 1:
        values = from_version_1(values)
    params = preset_params(values.get("preset", "paper")).overlay(values)
    _check_sets(params)
    _check_run(params)
    for source in params.study_sources:
        _check_set_name(params, "study_sources", source, NO_SOURCE)
    for name in params.study:
        study_run(params, name)
    return params


def study_base(params: Params) -> Params:
    """What the study starts from: everything but the main experiment's own keys."""
    return params.overlay({"p0": None, "seed": 0})


def study_run(params: Params, name: str) -> Params:
    """The settings of one run of the study, as if it were the main experiment."""
    if name not in params.study:
        raise InputError(f"`study` has no run `{name}`. {suggestion(name, params.study)}")
    overrides = params.study[name]
    with within(f"study.{name}"):
        check_name(name)
        run = study_base(params).overlay({"study": {}} | overrides)
        for key in ("method", "source", "target"):
            if key not in overrides:
                raise InputError(f"`{key}` is missing.")
        for key in overrides.keys() - {"method", "source", "target", "p0", "seed", *NUMERICS}:
            if key not in ("network", "pretrain", run.method):
                raise InputError(f"`{key}` cannot be set by a run of {run.method}.")
        _check_run(run)
        if run.source not in params.study_sources:
            raise InputError(f"add its source `{run.source}` to `study_sources`.")
    return run


def check_name(name: str) -> None:
    # Names become folders and parts of shell commands.
    if not NAME.fullmatch(name):
        raise InputError(f"the name `{name}` must be a letter followed by letters, digits, `_` or `-`.")


def _check_run(run: Params) -> None:
    _check_set_name(run, "source", run.source, NO_SOURCE)
    _check_set_name(run, "target", run.target)
    run.pretrain.check("pretrain")
    if run.network.ibn and not run.network.weights:
        raise InputError("`network.ibn` needs `network.weights`: timm has no IBN weights to download.")


def _check_sets(params: Params) -> None:
    for name, data_set in params.all_sets.items():
        check_name(name)
        section = f"{'csv_sets' if name in params.csv_sets else 'sets'}.{name}"
        if name == NO_SOURCE or (name in params.sets and name in params.csv_sets):
            raise InputError(f"the name of `{section}` is taken.")
        if not data_set.path:
            raise InputError(f"`{section}.path` is missing.")


def _check_set_name(params: Params, key: str, name: str, *also: str) -> None:
    valid = [*params.all_sets, *also]
    if name not in valid:
        raise InputError(f"`{key}` must name one of the sets, not `{name}`. {suggestion(name, valid)}")
