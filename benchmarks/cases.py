"""Everything that is timed, by name."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmarks import embeddings, footage, galleries, networks, reading
from benchmarks.commands import commands
from benchmarks.measure import Measured, peak_gb

PRESETS = ("cpu", "paper")
COMPILED = ("spcl", "clepr") if torch.cuda.is_available() else ()
CASES: dict[str, Callable[[], Iterator[Measured]]] = {
    **{f"plain-{preset}": partial(networks.plain, preset) for preset in PRESETS},
    **{f"extraction-{preset}": partial(networks.extraction, preset) for preset in PRESETS},
    **{
        f"step-{name}-{preset}": partial(networks.step, name, preset) for preset in PRESETS for name in networks.TRAINED
    },
    **{f"compiled-{name}": partial(networks.step, name, "paper", compiled=True) for name in COMPILED},
    "kmeans": partial(embeddings.centres, 12_936, 2048, 700),
    "labelling-small": partial(embeddings.labelling, 12_936, 2048),
    "labelling-large": partial(embeddings.labelling, 130_000, 256),
    "labelling-million": partial(embeddings.labelling, 1_000_000, 256),
    "cameras-small": partial(embeddings.camera_labelling, 12_936, 96),
    "cameras-large": partial(embeddings.camera_labelling, 100_000, 96),
    "index": partial(embeddings.index, 130_000, 256),
    "scoring-small": partial(embeddings.scoring, 3368, 15_913, 2048),
    "scoring-large": partial(embeddings.scoring, 20_000, 110_000, 256),
    **{f"search-{dimensions}": partial(galleries.searching, 100_000, dimensions) for dimensions in (512, 2048)},
    "search-million": partial(galleries.against_faiss, 1_000_000, 96),
    "grouping": partial(galleries.grouping, (12_500, 49_000, 51_000), 96),
    "grouping-large": partial(galleries.grouping, (199_000, 201_000), 96),
    "crops-speed": partial(footage.cutting, 750, 1080, 1920),
    "crops-memory": footage.memory,
    "reading-million": partial(reading.inspecting, 1_000_000),
    "preparing-large": partial(reading.preparing, 100_000),
    "commands-small": partial(commands, 20),
    "commands-large": partial(commands, 500),
}


def print_rows(name: str, rate: float) -> None:
    """Each as soon as it is measured, because a large case takes minutes. `rate` is the hardware's limit."""
    for row in CASES[name]():
        share = f"{row.operations / row.seconds / rate:.0%}" if row.operations else ""
        print(f"| {row.name} | {row.seconds:.3g} | {row.peak_gb or peak_gb():.1f} | {share} | {row.note} |", flush=True)
