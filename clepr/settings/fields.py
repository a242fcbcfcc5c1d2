"""Declare a setting once, with its meaning and range; lay a user's values over the defaults."""

import dataclasses
import math
import operator
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from clepr.common.errors import InputError, suggestion

T = TypeVar("T")
BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}
TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text", NoneType: "null"}


def setting(default: T, meaning: str, **bounds: float) -> T:
    metadata = {"meaning": meaning, "bounds": bounds}
    return dataclasses.field(default_factory=lambda: default, metadata=metadata)


def share(default: T, meaning: str) -> T:
    return setting(default, meaning, at_least=0, at_most=1)


def overlay(section: T, values: object, prefix: str = "") -> T:
    """A copy of the dataclass `section` with `values` in place of its own, each one checked."""
    fields = {field.name: field for field in dataclasses.fields(section)}  # type: ignore[arg-type]
    changes = {}
    for key, value in _mapping(values, prefix).items():
        name = f"{prefix}.{key}" if prefix else key
        if key not in fields:
            raise InputError(f"`{name}` is not a setting. {suggestion(key, fields)}")
        current = getattr(section, key)
        if dataclasses.is_dataclass(current):
            changes[key] = overlay(current, value, name)
        else:
            changes[key] = _checked(value, fields[key].type, fields[key].metadata["bounds"], name)
    return dataclasses.replace(section, **changes)  # type: ignore[type-var]


def _mapping(values: object, name: str) -> Mapping[str, Any]:
    if not isinstance(values, Mapping):
        raise InputError(f"`{name or 'the file'}` must hold `key: value` lines, or {{}}, not {values!r}.")
    return {str(key): value for key, value in values.items()}


def _checked(value: Any, kind: Any, bounds: Mapping[str, float], name: str) -> Any:
    if get_origin(kind) is dict:
        item = get_args(kind)[1]
        return {
            key: overlay(item(), entry, f"{name}.{key}")
            if dataclasses.is_dataclass(item) and isinstance(item, type)
            else dict(_mapping(entry, f"{name}.{key}"))
            for key, entry in _mapping(value, name).items()
        }
    try:
        return _converted(value, kind, bounds)
    except ValueError:
        limits = " and ".join(f"{word.replace('_', ' ')} {limit}" for word, limit in bounds.items())
        wanted = _described(kind) + (f" ({limits})" if limits else "")
        raise InputError(f"`{name}` must be {wanted}, not {value!r}.") from None


def _converted(value: Any, kind: Any, bounds: Mapping[str, float]) -> Any:
    origin, options = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        for option in options:
            try:
                return _converted(value, option, bounds)
            except ValueError:
                continue
    elif origin is Literal:
        if any(value == option and type(value) is type(option) for option in options):
            return value
    elif origin is tuple:
        if isinstance(value, list | tuple) and (options[-1] is ... or len(value) == len(options)):
            return tuple(_converted(item, options[0], bounds) for item in value)
    else:
        # Text too: PyYAML reads `1e-05`, as DVC writes it, as text.
        if kind is float and type(value) in (int, float, str) and math.isfinite(float(value)):
            value = float(value)
        if type(value) is kind and (
            kind not in (int, float)
            or (math.isfinite(value) and all(BOUNDS[word](value, limit) for word, limit in bounds.items()))
        ):
            return value
    raise ValueError(value)


def _described(kind: Any) -> str:
    origin, options = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(map(_described, options))
    if origin is Literal:
        return " or ".join(f"`{option}`" for option in options)
    if origin is tuple:
        length = "" if options[-1] is ... else f" of {len(options)}"
        return f"a list{length}, each {_described(options[0])}"
    return TYPE_NAMES[kind]
