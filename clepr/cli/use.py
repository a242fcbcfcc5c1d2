"""`clepr embed`, `search` and `group`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clepr.cli.options import ModelPath
from clepr.cli.terminal import print_table
from clepr.common.errors import InputError
from clepr.common.files import check_not_named, check_output
from clepr.common.progress import log
from clepr.common.tables import path_as_cell, write_csv

Images = Annotated[Path, Argument(help="An image, a folder, a CSV, or a file from `clepr embed`.")]
Times = Annotated[bool, Option(help="Use the model's travel times, where the images have cameras and times.")]
PRINTED_ROWS = 100


def embed(model: ModelPath, path: Images, out: Annotated[Path, Option(help="The .npz to write.")]) -> None:
    """Save the embeddings of images, as `paths` and `embeddings`."""
    check_output(out, (".npz",), model, path)
    from clepr.models.feature_file import save_features
    from clepr.use.model import load
    from clepr.use.sources import features_of, open_source, paths_of

    loaded = load(model)
    source = open_source(loaded, path)
    check_not_named(out, paths_of(source))
    features, left_out = features_of(loaded, source)
    save_features(out, features, left_out)
    log.info(f"{len(features):,} embeddings of {loaded.dimensions} values: {out}")
    if left_out:
        log.info(f"Its array `left_out` lists the {len(left_out):,} images that could not be read.")


def search(
    model: ModelPath,
    query: Images,
    gallery: Images,
    top: Annotated[int, Option(min=1, help="Matches for each query.")] = 10,
    out: Annotated[Path | None, Option(help="A .csv to write: query, rank, match, similarity.")] = None,
    draw: Annotated[Path | None, Option(help="A .png or .pdf to draw the first queries' matches in.")] = None,
    times: Times = True,
    own_track: Annotated[bool, Option("--own-track", help="Let the frames of a query's own track match it.")] = False,
) -> None:
    """Find the images of a gallery that are most like each query."""
    check_output(out, (".csv",), model, query, gallery)
    check_output(draw, (".png", ".pdf"), model, query, gallery)
    import numpy as np

    from clepr.use import search as searching
    from clepr.use.model import load
    from clepr.use.sources import changed_rows, features_of, open_source, paths_of

    loaded = load(model)
    sources = [open_source(loaded, path) for path in (query, gallery)]
    for output in filter(None, (out, draw)):
        check_not_named(output, (path for source in sources for path in paths_of(source)))
    queries, images = (features_of(loaded, source)[0] for source in sources)
    travel_times = searching.usable_travel_times(loaded, queries, images) if times else None
    find = partial(searching.search, queries, top=top, travel_times=travel_times, own_track=own_track)
    matches = searching.search_stored(loaded, images, find) if images is sources[1] else find(images)
    if matches.empty:
        raise InputError("The gallery holds nothing but the query's own track. --own-track lets that match.")
    if out:
        cells = (
            [path_as_cell(asked), rank, path_as_cell(match), f"{similarity:.4f}"]
            for asked, rank, match, similarity in matches.itertuples(index=False)
        )
        write_csv(out, list(matches), cells)
    threshold = loaded.threshold
    rows = [
        [
            os.path.relpath(asked) if rank == 1 else "",
            rank,
            os.path.relpath(match),
            f"{similarity:.3f}",
            "" if threshold is None or similarity < threshold else "likely",
        ]
        for asked, rank, match, similarity in matches.head(PRINTED_ROWS).itertuples(index=False)
    ]
    print_table(["query", "rank", "match", "similarity", "same one"], rows)
    if len(matches) > PRINTED_ROWS:
        print(f"… and {len(matches) - PRINTED_ROWS:,} more rows{f' in {out}' if out else ': save them with --out'}.")
    if travel_times:
        print("Ranked by looks and times. The similarity is by looks alone; --no-times ranks by it.")
    if threshold is not None:
        print(f"Likely: a similarity of {threshold:.3f} or more. A match is a lead, not an identification.")
    if draw:
        from clepr.report.sheets import DRAWN_QUERIES, draw_search

        stale = changed_rows(loaded, queries, np.arange(min(DRAWN_QUERIES, len(queries))))
        draw_search(matches, loaded.size, threshold, draw, hidden=queries[stale].paths)


def group(
    model: ModelPath, path: Images, out: Annotated[Path, Option(help="The .csv to write.")], times: Times = True
) -> None:
    """Sort images into groups of one identity, as `path` and `group`."""
    check_output(out, (".csv",), model, path)
    from clepr.use.groups import find_groups, write_groups
    from clepr.use.model import load
    from clepr.use.sources import features_of, open_source, paths_of

    loaded = load(model)
    source = open_source(loaded, path)
    check_not_named(out, paths_of(source))
    features, _ = features_of(loaded, source)
    groups = find_groups(features.embeddings, loaded.threshold, features.table, loaded.travel_times if times else None)
    write_groups(out, features.paths, groups)
