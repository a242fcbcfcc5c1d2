"""Write settings as a params.yaml that explains itself."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import yaml

from clepr.settings.schema import DataSet, Params

COMMENT_COLUMN = 34
PARAGRAPHS = ("sets", "precision", "processes", "study_sources")


def params_text(params: Params) -> str:
    heading = "# Try a change with `dvc exp run -S p0=0.3`, or edit this file and run `dvc repro`."
    return "\n".join([heading, *_lines(params, "")]) + "\n"


def _lines(section: Any, indent: str) -> Iterator[str]:
    for field in dataclasses.fields(section):
        value, start = getattr(section, field.name), f"{indent}{field.name}:"
        is_block = dataclasses.is_dataclass(value) or (isinstance(value, dict) and value)
        if dataclasses.is_dataclass(value) or field.name in PARAGRAPHS:
            yield ""
        line = start if is_block else f"{start} {_inline(value)}"
        yield f"{line:{COMMENT_COLUMN - 2}}  # {field.metadata['meaning']}"
        if dataclasses.is_dataclass(value):
            yield from _lines(value, indent + "  ")
        elif is_block:
            yield from (f"{indent}  {_inline(name)}: {_inline(entry)}" for name, entry in value.items())


def _inline(value: Any) -> str:
    if isinstance(value, DataSet):
        value = {key: item for key, item in dataclasses.asdict(value).items() if item is not None or key != "images"}
    wrapped = [list(value) if isinstance(value, tuple) else value]  # in a list, a bare value gets no `...` line
    text = yaml.safe_dump(wrapped, default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**30)
    return text.strip()[1:-1]
