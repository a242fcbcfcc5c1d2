"""`clepr embed`, `search`, `group` and `export`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clepr.cli.terminal import print_table
from clepr.common.errors import InputError
from clepr.common.files import check_outside, check_writable, path_as_cell, write_text
from clepr.common.progress import log

ModelPath = Annotated[Path, Argument(help="A model.safetensors.")]
Images = Annotated[Path, Argument(help="An image, a folder, a CSV, or a file from `clepr embed`.")]
PRINTED_ROWS = 100


def _check_output(path: Path | None, suffixes: tuple[str, ...], *inputs: Path) -> None:
    if path:
        check_writable(path)
        check_outside(path, inputs)
        if path.suffix.lower() not in suffixes:  # a slip must not replace an image or a model
            raise InputError(f"The name {path} must end in {' or '.join(suffixes)}.")


def embed(model: ModelPath, path: Images, out: Annotated[Path, Option(help="The .npz to write.")]) -> None:
    """Save the embeddings of images, as `paths` and `embeddings`."""
    _check_output(out, (".npz",), model, path)
    from clepr.models.feature_file import save_features
    from clepr.use.model import load
    from clepr.use.sources import features_of, open_source

    loaded = load(model)
    features = features_of(loaded, open_source(loaded, path))
    save_features(out, features)
    log.info(f"{len(features.paths):,} embeddings of {loaded.dimensions} values: {out}")


def search(
    model: ModelPath,
    query: Images,
    gallery: Images,
    top: Annotated[int, Option(min=1, help="Matches for each query.")] = 10,
    out: Annotated[Path | None, Option(help="A .csv to write: query, rank, match, similarity.")] = None,
    draw: Annotated[Path | None, Option(help="A .png or .pdf to draw the first queries' matches in.")] = None,
) -> None:
    """Find the images of a gallery that are most like each query."""
    _check_output(out, (".csv",), model, query, gallery)
    _check_output(draw, (".png", ".pdf"), model, query, gallery)
    from clepr.use import search as searching
    from clepr.use.model import load
    from clepr.use.sources import features_of, open_source

    loaded = load(model)
    queries, images = [open_source(loaded, path) for path in (query, gallery)]
    matches = searching.search(features_of(loaded, queries), features_of(loaded, images), top)
    if out:
        cells = matches.assign(**{column: matches[column].map(path_as_cell) for column in ("query", "match")})
        write_text(out, cells.to_csv(index=False, float_format="%.4f", lineterminator="\n"))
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
    if threshold is not None:
        print(f"Likely: a similarity of {threshold:.3f} or more. A match is a lead, not an identification.")
    if draw:
        from clepr.report.sheets import draw_search

        draw_search(matches, loaded.size, threshold, draw)


def group(model: ModelPath, path: Images, out: Annotated[Path, Option(help="The .csv to write.")]) -> None:
    """Sort images into groups of one identity, as `path` and `group`."""
    _check_output(out, (".csv",), model, path)
    from clepr.use.groups import find_groups, write_groups
    from clepr.use.model import load
    from clepr.use.sources import features_of, open_source

    loaded = load(model)
    features = features_of(loaded, open_source(loaded, path))
    write_groups(out, features.paths, find_groups(features.embeddings, loaded.threshold))


def export(model: ModelPath, out: Annotated[Path, Option(help="The .onnx to write.")]) -> None:
    """Export to ONNX, with the preprocessing inside, and check it in ONNX Runtime."""
    _check_output(out, (".onnx",), model)
    from clepr.models.model_file import read_model
    from clepr.use.export import export_onnx

    cosine = export_onnx(read_model(model), out)
    log.info(f"ONNX Runtime agrees with the model (cosine {cosine:.5f}): {out}")
    log.info("Input `images`: RGB bytes of shape (batch, height, width, 3), of any size. Output: `embeddings`.")
