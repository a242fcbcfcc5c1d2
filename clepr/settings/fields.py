"""Declare a setting once, with its meaning and range; lay a user's values over the defaults."""

from collections.abc import Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from clepr.common.errors import InputError, suggestion

BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
TYPES = {"integer": "a whole number", "number": "a number", "boolean": "true or false", "string": "text"}


def setting[T](
    default: T,
    meaning: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
) -> T:
    """One line of params.yaml. `meaning` becomes its comment, and a value outside the bounds is refused."""
    return Field(default, description=meaning, ge=at_least, gt=above, le=at_most, lt=below)


def share[T](default: T, meaning: str) -> T:
    return setting(default, meaning, at_least=0, at_most=1)


class Section(BaseModel):
    """A block of params.yaml."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_no_number(cls, value: object, info: ValidationInfo) -> object:
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and bool not in (kind, *get_args(kind)):
            raise ValueError
        return value

    def check(self, name: str) -> None:
        """Raise `InputError` where settings contradict each other. `name` is the block's, for the message."""

    def overlay(self, values: object, name: str = "") -> Self:
        """A copy with `values` in place of its own, each one checked. Nested blocks change key by key."""
        fields, merged = type(self).model_fields, dict(self)
        prefix = f"{name}." if name else ""
        for key, value in _mapping(values, name).items():
            if key in fields:
                merged[key] = _laid_over(merged[key], value, fields[key].annotation, prefix + key)
            elif self.model_extra is not None and (key in merged or isinstance(value, Mapping)):
                merged[key] = merged.get(key, {}) | _mapping(value, key)
            else:
                block = "" if self.model_extra is None else " A method's block must hold `key: value` lines."
                raise InputError(f"`{prefix}{key}` is not a setting. {suggestion(key, merged)}{block}")
        try:
            return self.model_validate(merged)
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            wanted = _described(self.model_json_schema()["properties"][key])
            raise InputError(f"`{prefix}{key}` must be {wanted}, not {merged[key]!r}.") from None


def _laid_over(current: object, value: object, kind: Any, name: str) -> object:
    if isinstance(current, Section):
        return current.overlay(value, name)
    if not isinstance(current, dict):
        return value
    entry_kind, entries = get_args(kind)[1], _mapping(value, name).items()
    if hasattr(entry_kind, "overlay"):
        return {key: entry_kind().overlay(entry, f"{name}.{key}") for key, entry in entries}
    return {key: _mapping(entry, f"{name}.{key}") for key, entry in entries}


def _mapping(values: object, name: str) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise InputError(f"`{name or 'the file'}` must hold `key: value` lines, or {{}}, not {values!r}.")
    return {str(key): value for key, value in values.items()}


def _described(schema: dict[str, Any]) -> str:
    """A JSON schema in words."""
    if "anyOf" in schema:
        return " or ".join(map(_described, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return " or ".join(f"`{option}`" for option in schema.get("enum") or [schema["const"]])
    if items := schema.get("prefixItems"):
        return f"a list of {len(items)}, each {_described(items[0])}"
    if "items" in schema:
        return f"a list, each {_described(schema['items'])}"
    limits = " and ".join(f"{word} {schema[key]}" for key, word in BOUNDS.items() if key in schema)
    return TYPES.get(schema["type"], schema["type"]) + (f" ({limits})" if limits else "")
