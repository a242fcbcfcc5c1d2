"""The report, and the pages of the groups. They ask nothing of the network, and run no script."""

import base64
from collections.abc import Iterator
from pathlib import Path

import jinja2
import yaml

from clepr.common.files import read_json
from clepr.evaluation.verdict import Verdict
from clepr.report.groups import GroupPages
from clepr.report.results import Result, task_name
from clepr.report.site import counted
from clepr.report.tables import HEADINGS, NOT_RUN, Table
from clepr.settings.schema import NO_SOURCE

# A stage's stamp covers the files that its code names.
TEMPLATES = ("layout.html", "cards.html", "page.html", "groups.html")


def render_page(
    main: Result, tables: list[Table], figure_folders: dict[str, Path], groups: GroupPages | None = None
) -> str:
    adapting = main.record["scores"].get("adapting")
    return _template("page.html").render(
        heading=_heading(main),
        verdict=adapting and Verdict(**adapting),
        held_out=main.record.get("held_out_images", 0),
        groups=groups,
        headings=HEADINGS,
        not_run=NOT_RUN,
        tables=tables,
        sections={title: figures for title, folder in figure_folders.items() if (figures := _figures(folder))},
        settings_text=yaml.safe_dump(main.settings, sort_keys=False, allow_unicode=True),
        **main.record,
    )


def render_group_pages(main: Result, groups: GroupPages) -> Iterator[tuple[str, str]]:
    """Each one's file name and text. They belong in the folder `groups`, beside the report."""
    template = _template("groups.html")
    for page in range(len(groups.pages)):
        yield f"{page + 1}.html", template.render(heading=_heading(main), groups=groups, page=page)


def _heading(main: Result) -> str:
    return f"{main.title}: {main.target if main.task[0] == NO_SOURCE else task_name(main.task)}"


def _template(name: str) -> jinja2.Template:
    loader = jinja2.DictLoader({each: Path(__file__).with_name(each).read_text("utf-8") for each in TEMPLATES})
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["number"] = "{:,}".format
    environment.filters["counted"] = counted
    return environment.get_template(name)


def _figures(folder: Path) -> list[tuple[str, str]]:
    captions = read_json(folder / "captions.json")
    return [
        (caption, base64.b64encode((folder / f"{name}.png").read_bytes()).decode())
        for name, caption in captions.items()
    ]
