"""The `clepr` command. Each sub-command imports what it needs when it runs, so that `--help` is quick."""

from collections.abc import Callable
from typing import Annotated

import typer

import clepr
from clepr.cli import export, footage, project, sets, use
from clepr.common.command import command, sleep_when_waiting, start_and_stop_quickly

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
COMMANDS: list[Callable[..., None]] = [footage.crops, sets.inspect, project.init, project.upgrade]
COMMANDS += [use.embed, use.search, use.identify, use.group, sets.evaluate, export.export]
for function in COMMANDS:
    app.command()(command(function))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(clepr.__version__)
        raise typer.Exit


@app.callback()
def main(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Adapt a person or vehicle re-identification model to new cameras, with no labels."""
    start_and_stop_quickly()
    if context.invoked_subcommand != "init":  # which times a training step
        sleep_when_waiting()
