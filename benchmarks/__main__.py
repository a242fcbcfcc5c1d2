import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Annotated

import torch
import typer

from benchmarks.cases import CASES, print_rows
from benchmarks.measure import multiply_rate
from clepr.common.hardware import best_device, describe, fast_dtype


def main(
    only: Annotated[str, typer.Argument(help="A pattern for the cases' names.")] = "", names: bool = False
) -> None:
    """Time clepr, and print a Markdown table. --names lists the cases."""
    chosen = [name for name in CASES if re.search(only, name)]
    if names:
        print(*chosen, sep="\n")
        return
    device, rate = best_device(), multiply_rate()
    print(f"{describe(device)}, torch {torch.__version__}, {rate / 1e9:,.0f} GFLOP/s in {fast_dtype(device)}\n")
    print("| case | seconds | peak GB | of that rate | note |\n|---|---|---|---|---|")
    # A process for each case, so that its peak memory is its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in chosen:
            pool.submit(print_rows, name, rate).result()


if __name__ == "__main__":
    typer.run(main)
