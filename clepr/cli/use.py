"""`clepr embed`, `search`, `identify` and `group`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from clepr.cli.options import FoldersOption, ModelPath, Pattern, data_set
from clepr.cli.terminal import print_table
from clepr.common.errors import InputError
from clepr.common.files import check_not_named, check_output
from clepr.common.progress import log
from clepr.common.tables import path_as_cell, percent, write_csv

if TYPE_CHECKING:
    import pandas as pd

    from clepr.use.gallery import Gallery
    from clepr.use.lazy_model import LazyModel

Images = Annotated[Path, Argument(help="An image, a folder, a CSV, or a file from `clepr embed`.")]
Times = Annotated[bool, Option(help="Use the model's travel times, where the images have cameras and times.")]
PRINTED_ROWS = 100
CAUTION = "A match is a lead, not an identification."


def embed(
    model: ModelPath,
    path: Images,
    out: Annotated[Path, Option(help="The .npz to write. What it holds already is not embedded again.")],
    folders: FoldersOption = None,
    pattern: Pattern = None,
) -> None:
    """Save the embeddings of images, as `paths` and `embeddings`. Under torchrun, the processes share the work."""
    check_output(out, (".npz",), model, path)
    from clepr.use.embed import embed_into
    from clepr.use.sharing import shared_model
    from clepr.use.sources import listed_source, open_source

    with shared_model(model) as loaded:
        if not loaded:
            return
        if folders or pattern:
            from clepr.data.find import find_set

            embed_into(out, loaded, listed_source(find_set(data_set(path, folders, pattern))))
        else:
            embed_into(out, loaded, open_source(loaded, path))


def search(
    model: ModelPath,
    query: Images,
    gallery: Images,
    top: Annotated[int, Option(min=1, help="Matches for each query.")] = 10,
    out: Annotated[Path | None, Option(help="A .csv to write, with a row for each match.")] = None,
    draw: Annotated[Path | None, Option(help="A .png or .pdf to draw the first queries' matches in.")] = None,
    times: Times = True,
    own_track: Annotated[bool, Option("--own-track", help="Let the frames of a query's own track match it.")] = False,
) -> None:
    """Find the images of a gallery that are most like each query, and say how probable each is."""
    check_output(out, (".csv",), model, query, gallery)
    check_output(draw, (".png", ".pdf"), model, query, gallery)
    from clepr.labels.probability import LIKELY
    from clepr.use.search import OF_THE_MATCH
    from clepr.use.search import search as find

    loaded, (queries, images) = _opened(model, [query, gallery], [out, draw])
    matches = find(loaded, queries, images, top, times, own_track)
    if out:
        _write(out, matches)
    first = matches.head(PRINTED_ROWS)
    shown = {
        "query": [os.path.relpath(path) if rank == 1 else "" for path, rank in first[["query", "rank"]].to_numpy()],
        "rank": first["rank"],
        "match": map(os.path.relpath, first.match),
        **{column: first[column] for column in OF_THE_MATCH if any(first[column])},
        "similarity": (f"{each:.3f}" for each in first.similarity),
        "probability": map(percent, first.probability),
        "same one": ("likely" if each >= LIKELY else "" for each in first.probability),
    }
    _print(shown, len(matches), out)
    if matches.attrs["used_times"]:
        print("Ranked by looks and times. The similarity is by looks alone; --no-times ranks by it.")
    print(f"Likely: a probability of {LIKELY:.0%} or more. {CAUTION}")
    if draw:
        from clepr.report.sheets import draw_search

        draw_search(matches, loaded.size, draw)


def identify(
    model: ModelPath,
    query: Images,
    known: Annotated[
        Path, Argument(help="A CSV with identities, a folder for each identity, or a file from `clepr embed`.")
    ],
    out: Annotated[Path | None, Option(help="A .csv to write: query, identity, probability.")] = None,
    least: Annotated[float, Option(min=0, max=1, help="Below this probability, a query is a stranger.")] = 0.5,
    times: Times = True,
) -> None:
    """Name each query as one of the known identities, or as a stranger."""
    check_output(out, (".csv",), model, query, known)
    from clepr.use.identify import identify as name

    loaded, (queries, images) = _opened(model, [query, known], [out])
    answers = name(loaded, queries, images, least, times)
    if out:
        _write(out, answers)
    first = answers.head(PRINTED_ROWS)
    shown = {
        "query": map(os.path.relpath, first["query"]),
        "identity": (each or "(a stranger)" for each in first.identity),
        "probability": map(percent, first.probability),
    }
    _print(shown, len(answers), out)
    print(f"{(answers.identity != '').sum():,} of {len(answers):,} are named.", end=" ")
    print(f"A stranger's probability is that of the best known identity. {CAUTION}")


def group(
    model: ModelPath,
    path: Images,
    out: Annotated[Path, Option(help="The .csv to write.")],
    visits: Annotated[Path | None, Option(help="A .csv to write: group, camera, first, last, images.")] = None,
    times: Times = True,
) -> None:
    """Sort images into groups of one identity, as `path` and `group`."""
    check_output(out, (".csv",), model, path)
    check_output(visits, (".csv",), model, path)
    if visits and visits.resolve() == out.resolve():
        raise InputError("--out and --visits name the same file.")
    from clepr.use import groups
    from clepr.use.partition import write_groups

    loaded, (images,) = _opened(model, [path], [out, visits])
    found = groups.group(loaded, images, times)
    write_groups(out, list(found.path), found.group.to_numpy())
    if visits:
        _write(visits, seen := groups.visits(found))
        lacking = " and no ".join(f"{column}s" for column in ("camera", "time") if not any(found[column]))
        log.info(f"{len(seen):,} visits{f', of images with no {lacking}' if lacking else ''}: {visits}")


def _opened(model: Path, inputs: list[Path], outputs: list[Path | None]) -> "tuple[LazyModel, list[Gallery]]":
    """Nothing is embedded yet, and no output is an image that an input names."""
    from clepr.use.gallery import open_gallery
    from clepr.use.lazy_model import LazyModel

    loaded = LazyModel(model)
    galleries = [open_gallery(loaded, path) for path in inputs]
    for output in filter(None, outputs):
        check_not_named(output, (path for gallery in galleries for path in gallery.table.path))
    return loaded, galleries


def _write(path: Path, table: "pd.DataFrame") -> None:
    decimals = "{:.4f}".format
    forms = {"query": path_as_cell, "match": path_as_cell, "similarity": decimals, "probability": decimals}
    columns = [map(forms.get(name, str), table[name]) for name in table]
    write_csv(path, list(table), zip(*columns, strict=True))


def _print(columns: Mapping[str, Iterable[object]], total: int, out: Path | None) -> None:
    print_table(list(columns), zip(*columns.values(), strict=True))
    if total > PRINTED_ROWS:
        print(f"… and {total - PRINTED_ROWS:,} more rows{f' in {out}' if out else ': save them with --out'}.")
