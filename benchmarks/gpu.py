"""All that a GPU must show, most valuable first: `python -m benchmarks.gpu [--market DIR] [--weights FILE]`."""

import os
import re
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import torch
import typer

import clepr
from benchmarks import networks, whole_runs
from benchmarks.journal import Journal
from benchmarks.toy import toy_inputs
from clepr.common.code import PACKAGE
from clepr.common.command import command
from clepr.common.errors import InputError, within
from clepr.common.files import file_hash
from clepr.common.hardware import best_device, describe, gpu_problem, training_dtype, wait_for
from clepr.data.find import find_set
from clepr.models.encoder import imagenet_encoder
from clepr.settings.presets import preset_params
from clepr.settings.schema import DataSet, Params

ROOT = Path(__file__).parents[1]
WHOLE_RUNS = ("camera_contrast", "spcl")
TESTS_TABLE = "## Tests\n\n| | result |\n|---|---|"
STEPS_TABLE = (
    "## Steps\n\n| method | fast path | ms a step | images a second | peak GiB | planned GiB |\n"
    "|---|---|---|---|---|---|"
)
RUNS_TABLE = "## Whole runs\n\n| method | mAP | rank-1 | published mAP | minutes | note |\n|---|---|---|---|---|---|"


class Part(NamedTuple):
    name: str
    table: str
    rows: Callable[[], Iterator[list[str]]]


def main(
    market: Annotated[Path | None, typer.Option(help="Market-1501's folder, for the whole runs.")] = None,
    weights: Annotated[Path | None, typer.Option(help="ResNet-50's ImageNet weights, in place of a download.")] = None,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Walk through it all at toy size, on any machine.")
    ] = False,
    out: Annotated[Path, typer.Option(help="Where results and unfinished runs are kept.")] = Path("data/gpu-benchmark"),
) -> None:
    """Test and time the GPU path. Stop it at any time: the same command goes on where it was."""
    params = preset_params("paper").overlay({"network": {"weights": weights and os.path.abspath(weights)}})
    if not rehearse and best_device().type != "cuda":
        raise InputError(f"There is no GPU to measure: {gpu_problem() or 'none was found.'} See --rehearse.")
    _check_inputs(params, market, may_download=not rehearse)
    if not rehearse:
        _run_all(params, market, out.absolute(), [])
        return
    print("A rehearsal on generated images and a tiny network. Its figures mean nothing.\n")
    with tempfile.TemporaryDirectory() as scratch:
        _run_all(*toy_inputs(Path(scratch)), Path(scratch), ["-k", "test_labels_on_the_gpu"])


def _check_inputs(params: Params, market: Path | None, may_download: bool) -> None:
    if market and find_set(DataSet(path=str(market))).benchmark != "Market1501":
        raise InputError(f"{market} is not Market-1501: `clepr inspect` shows what it holds.")
    if params.network.weights or (market and may_download):
        with within("--weights"):
            imagenet_encoder(params.network, params.size.person)


def _run_all(params: Params, market: Path | None, folder: Path, test_options: list[str]) -> None:
    device = best_device()
    precision = str(training_dtype(device)).removeprefix("torch.")
    title = f"# clepr {clepr.__version__} on {describe(device)}, in {precision}, with torch {torch.__version__}"
    # Results of other code or another card are not taken over.
    code = [file_hash(file) for home in (PACKAGE, ROOT / "stages") for file in sorted(home.rglob("*.py"))]
    journal = Journal(folder, title, code)
    parts = [Part("tests", TESTS_TABLE, partial(_tests, test_options))]
    parts += [
        Part(f"step {name}", STEPS_TABLE, partial(networks.on_and_off, name, params)) for name in networks.TRAINED
    ]
    for name in WHOLE_RUNS if market else ():
        run = params.overlay(
            {"method": name, "target": "market", "sets": {"market": {"path": os.path.abspath(str(market))}}}
        )
        key = f"run {name} {file_hash(params.network.weights or '')[:8]}".strip()
        parts.append(Part(key, RUNS_TABLE, partial(_whole_run, run, journal, key)))
    failed_before = journal.failures()
    for part in sorted(parts, key=lambda part: part.name in failed_before):  # these are tried again, last
        if not journal.has(part.name) or part.name in failed_before:
            _measure(part, journal, device)
        journal.show(part.name)
    if not market:
        print("\nThe whole runs need --market.")
    print(f"\nThis is saved as {journal.page}.")
    if failed := journal.failures():
        raise InputError(f"These failed: {', '.join(failed)}. The same command tries them again.")


def _measure(part: Part, journal: Journal, device: torch.device) -> None:
    """One failure must not cost the other results, on a machine that is lent for minutes."""
    try:
        journal.add(part.name, part.table, list(part.rows()))
    except Exception as error:
        traceback.print_exc()
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        journal.add(part.name, part.table, [[part.name, f"FAILED: {reason}"]], failed=True)
        wait_for(device)  # this raises too if the failure broke CUDA for the process; a new one goes on from here


def _tests(options: list[str]) -> Iterator[list[str]]:
    # In a process of their own, because they patch torch.
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "tests/gpu", *options]
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    last_line = result.stdout.strip().rpartition("\n")[2]
    if result.returncode:
        print(result.stdout)
        raise RuntimeError("; ".join([last_line, *re.findall(r"^FAILED \S+::(\S+)", result.stdout, re.MULTILINE)]))
    yield ["`pytest tests/gpu`", last_line]


def _whole_run(run: Params, journal: Journal, name: str) -> Iterator[list[str]]:
    project = journal.folder / name.replace(" ", "-")
    project.mkdir(exist_ok=True)
    with chdir(project):
        yield whole_runs.run_to_scores(run, journal, name)


if __name__ == "__main__":
    typer.run(command(main))
