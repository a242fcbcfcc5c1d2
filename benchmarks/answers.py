"""How far `search`, `identify` and `group` can be trusted, on the test splits of finished projects."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from benchmarks.scenes import Images, as_frames, open_project
from clepr.common.command import keep_freed_memory
from clepr.labels.grouping import whole_identities
from clepr.labels.matching import Matcher
from clepr.labels.naming import Namer
from clepr.labels.partitions import overlap_sizes
from clepr.labels.probability import LIKELY, Calibration

TOP, FIRST, BINS = 100, 20, 10
SMALL_SITE, SMALL_SITES = 16, 12
ALL_COLUMNS = ("camera", "track", "time")
Figures = dict[str, object]


def search_figures(cases: list[tuple[Images, Images]], calibration: Calibration | None = None) -> Figures:
    """Each case is queries and a gallery. Their column `true_camera` says which pairs are left out."""
    parts, true_pairs = [], 0
    for asked, known in cases:
        rows, _, probabilities = Matcher(known.evidence, known.threshold).matches(
            asked.evidence, TOP, calibration=calibration
        )
        counts = known.table.true_camera.to_numpy()[rows] != asked.table.true_camera.to_numpy()[:, None]
        is_true = known.identities[rows] == asked.identities[:, None]
        parts.append(np.stack([probabilities, is_true, counts.cumsum(1) <= FIRST])[:, counts])
        pairs = asked.table.merge(known.table, on="identity")
        true_pairs += (pairs.true_camera_x != pairs.true_camera_y).sum()
    probability, is_true, is_first = np.hstack(parts)
    bins = (probability * BINS).astype(int).clip(max=BINS - 1)
    error = abs(np.bincount(bins, (probability - is_true) * is_first)).sum() / is_first.sum()
    is_sure, is_likely = (probability >= 0.9) & (is_first > 0), probability >= LIKELY
    return {
        "calibration error": f"{error:.3f}",
        "right at 0.9": f"{_share(is_true[is_sure].sum(), is_sure.sum())} of {is_sure.sum():,}",
        "likely: right": f"{_share(is_true[is_likely].sum(), is_likely.sum())} of {is_likely.sum():,}",
        "likely: held": _share(is_true[is_likely].sum(), true_pairs),
    }


def search_rows(test: Images, queries: int, rng: np.random.Generator) -> Iterator[tuple[str, Figures]]:
    asked, known = test.split("query").sample(queries, rng), test.split("gallery")
    if (test.table.time != "").any():
        yield "with times", search_figures([(asked, known)])
        yield "with times, held-out identities", search_figures([(asked.half(is_fitted=False), known)])
        asked, known = asked.without("time"), known.without("time")
    people = rng.permutation(asked.people())
    yield "whole", search_figures([(asked, known)])
    yield "held-out identities", search_figures([(asked.half(is_fitted=False), known)])
    few = asked.sample(min(queries, 600), rng)
    yield "no cameras or tracks", search_figures([(few.without(*ALL_COLUMNS), known.without(*ALL_COLUMNS))])
    yield "half have no match", search_figures([(few, known[~known.table.identity.isin(people[::2])])])
    yield "gallery of 200", search_figures([(few, known.sample(200, rng))])
    yield "one image of each", search_figures([(few, known[~known.table.identity.duplicated()])])
    sites = [rng.permutation(people)[:SMALL_SITE] for _ in range(SMALL_SITES)]
    small = [(asked.of(site).sample(50, rng), known.of(site[: 3 * SMALL_SITE // 4])) for site in sites]
    yield f"{SMALL_SITE} identities, a quarter absent", search_figures(small)
    if (known.table.track == "").all():
        frames = [(own, as_frames(others, np.full(len(others), 24), rng).without("track")) for own, others in small]
        yield "those as 24 frames each, no tracks", search_figures(frames)
    for size in (3, 8):
        tiny = [(asked.of(site[: 2 * size]).sample(50, rng), known.of(site[:size]).sample(size, rng)) for site in sites]
        yield f"gallery of {size}", search_figures(tiny)


def identify_figures(cases: list[tuple[Images, Images]]) -> Figures:
    parts = []
    for asked, known in cases:
        identities, names = pd.factorize(known.identities)
        found, probabilities = Namer(known.evidence, identities, known.threshold).name(asked.evidence)
        parts.append([probabilities, names[found] == asked.identities, ~np.isin(asked.identities, names)])
    probability, is_right, is_stranger = (np.concatenate(column) for column in zip(*parts, strict=True))
    is_named, bar = probability >= LIKELY, np.quantile(probability[is_stranger], 0.9)
    return {
        "named rightly where 10% are let in": _share((is_right & (probability > bar)).sum(), (~is_stranger).sum()),
        "default: named rightly": _share((is_right & is_named).sum(), (~is_stranger).sum()),
        "named wrongly": _share((~is_right & ~is_stranger & is_named).sum(), (~is_stranger).sum()),
        "strangers let in": _share((is_stranger & is_named).sum(), is_stranger.sum()),
    }


def identify_rows(test: Images, rng: np.random.Generator) -> Iterator[tuple[str, Figures]]:
    """Half of the identities are known, from the half of the cameras that are not the queries'."""
    cameras = sorted(test.table.camera.unique())
    asked, known = test.split("query"), test.split("gallery").of(test.people())
    if asked.table.camera.nunique() > 1:
        known = known[known.table.camera.isin(cameras[: len(cameras) // 2])]
        asked = asked[asked.table.camera.isin(cameras[len(cameras) // 2 :])]
    halves = [half for _ in range(2) for half in np.array_split(rng.permutation(known.people()), 2)]
    if (test.table.time != "").any():
        yield "with times", identify_figures([(asked, known.of(half)) for half in halves])
        asked, known = asked.without("time"), known.without("time")
    cases = [(asked, known.of(half)) for half in halves]
    yield "whole", identify_figures(cases)
    yield "held-out identities", identify_figures([(own.half(is_fitted=False), others) for own, others in cases])
    bare = [(own.without(*ALL_COLUMNS), others.without(*ALL_COLUMNS)) for own, others in cases]
    yield "no cameras or tracks", identify_figures(bare)
    sites = [rng.permutation(known.people())[:SMALL_SITE] for _ in range(SMALL_SITES)]
    for size in (8, 4):
        yield f"{size} known", identify_figures([(asked.of(site), known.of(site[:size])) for site in sites])


def group_figures(cases: list[Images]) -> Figures:
    """BCubed: the mean over the images of the share of its group that is right, and of its identity that is there."""
    scores, started = [], time.process_time()
    for images in cases:
        groups = whole_identities(images.evidence, images.threshold)
        own, true, both = overlap_sizes(groups, pd.factorize(images.identities)[0])
        scores.append([(both / own).mean(), (both / true).mean(), groups.max() + 1, len(images.people())])
    precision, recall, found, people = np.mean(scores, 0)
    return {
        "precision": f"{precision:.3f}",
        "recall": f"{recall:.3f}",
        "F": f"{2 * precision * recall / (precision + recall):.3f}",
        "groups": f"{found:,.0f} of {people:,.0f}",
        "CPU seconds": f"{(time.process_time() - started) / len(cases):.1f}",
    }


def group_rows(test: Images, whole: bool, rng: np.random.Generator) -> Iterator[tuple[str, Figures]]:
    images = test.split("gallery") if test.split("gallery").table.camera.nunique() > 2 else test
    images = images.of(images.people())
    held_out = images.half(is_fitted=False)
    if (test.table.time != "").any():
        if whole:
            yield "with times", group_figures([images])
        yield "with times, held-out identities", group_figures([held_out])
        images, held_out = images.without("time"), held_out.without("time")
    if whole:
        yield "whole", group_figures([images])
    yield "held-out identities", group_figures([held_out])
    yield "those with no cameras or tracks", group_figures([held_out.without(*ALL_COLUMNS)])
    yield "those, one image of each", group_figures([held_out[~held_out.table.identity.duplicated()]])
    for size in (SMALL_SITE, 4):
        yield (
            f"{size} identities",
            group_figures([images.of(rng.permutation(images.people())[:size]) for _ in range(6)]),
        )


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else "–"


def main(
    projects: Annotated[list[Path], typer.Argument(help="Projects in which `dvc repro evaluate` has run.")],
    before: Annotated[bool, typer.Option(help="Measure the networks before adaptation.")] = False,
    quick: Annotated[bool, typer.Option(help="Ask 600 queries, and group only the held-out identities.")] = False,
    only: str = "search identify group",
) -> None:
    keep_freed_memory()
    sets = [open_project(folder, before) for folder in projects]
    for question in only.split():
        rows = []
        for images in sets:
            images.table["true_camera"] = images.table.camera
            test, rng = images[images.table.split != "train"], np.random.default_rng(0)
            found = {
                "search": search_rows(test, 600 if quick else len(test), rng),
                "identify": identify_rows(test, rng),
                "group": group_rows(test, not quick, rng),
            }[question]
            rows += [{question: images.name, "shape": shape} | figures for shape, figures in found]
        for cells in (list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)):
            print("|", " | ".join(map(str, cells)), "|", flush=True)
        print()


if __name__ == "__main__":
    typer.run(main)
