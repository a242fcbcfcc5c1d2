"""The report: one page that holds everything, and asks nothing of the network."""

import base64
from pathlib import Path

import jinja2
import yaml

from clepr.common.files import read_json
from clepr.report.results import Result, task_name
from clepr.report.tables import HEADINGS, NOT_RUN, Table


def render_page(main: Result, tables: list[Table], figure_folders: dict[str, Path]) -> str:
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(template).render(
        method=main.title,
        task=task_name(main.task),
        headings=HEADINGS,
        not_run=NOT_RUN,
        tables=tables,
        sections={title: figures for title, folder in figure_folders.items() if (figures := _figures(folder))},
        settings_text=yaml.safe_dump(main.settings, sort_keys=False, allow_unicode=True),
        **main.record,
    )


def _figures(folder: Path) -> list[tuple[str, str]]:
    captions = read_json(folder / "captions.json")
    return [
        (caption, base64.b64encode((folder / f"{name}.png").read_bytes()).decode())
        for name, caption in captions.items()
    ]
