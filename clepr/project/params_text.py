"""Write settings as a params.yaml that explains itself."""

from collections.abc import Iterator
from typing import Any

import yaml

from clepr.methods.files import built_in_names
from clepr.methods.registry import settings_of, title_of
from clepr.settings.fields import Section
from clepr.settings.schema import Params

COMMENT_COLUMN = 34
PARAGRAPHS = ("version", "sets", "precision", "processes", "study_sources")


def params_text(params: Params) -> str:
    """Every built-in method gets its whole block, so that `dvc exp run -S` finds each key."""
    lines = ["# Try a change with `dvc exp run -S seed=1`, or edit this file and run `dvc repro`."]
    for name, field in Params.model_fields.items():
        if name in PARAGRAPHS:
            lines.append("")
        lines += _lines(name, getattr(params, name), field.description)
    methods = dict.fromkeys([*built_in_names(), *params.method_blocks])
    return "\n".join(lines) + "\n" + "".join(method_text(params, name) for name in methods)


def method_text(params: Params, name: str) -> str:
    return "\n".join(_lines(name, settings_of(params, name), title_of(name))) + "\n"


def _lines(name: str, value: Any, meaning: str | None, indent: str = "") -> Iterator[str]:
    def commented(line: str) -> str:
        return f"{indent + line:{COMMENT_COLUMN - 2}}  # {' '.join(meaning.split())}" if meaning else indent + line

    if isinstance(value, Section) and dict(value):
        yield from ("", commented(f"{name}:"))
        for key, field in type(value).model_fields.items():
            yield from _lines(key, getattr(value, key), field.description, indent + "  ")
    elif isinstance(value, dict) and value:
        yield commented(f"{name}:")
        yield from (f"{indent}  {_inline(key)}: {_inline(entry)}" for key, entry in value.items())
    else:
        yield commented(f"{name}: {_inline(value)}")


def _inline(value: Any) -> str:
    wrapped = [dict(value) if isinstance(value, Section) else value]  # in a list, a bare value gets no `...` line
    text = yaml.safe_dump(wrapped, default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**30)
    return text.strip()[1:-1]
