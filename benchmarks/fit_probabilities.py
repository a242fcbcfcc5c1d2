"""Fit clepr/labels/coefficients.json to every other identity of some finished projects with labelled targets."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
import typer
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from benchmarks.scenes import DISTRACTORS, Images, as_frames, forgetting, generated, open_project, random_sites
from clepr.common.command import keep_freed_memory
from clepr.labels import probability
from clepr.labels.grouping import ROUNDS, Round
from clepr.labels.matching import Matcher
from clepr.labels.naming import Namer
from clepr.labels.pooling import pooled, track_numbers
from clepr.labels.probability import Clues

NOT_FITTED = ("cosine", "nearest_cosine", "is_stranger", "parked")  # they have a scale, or settle the matter alone
BATCH = 2048
NETWORK, NETWORK_FOR_SEARCH = (16, 3e-4, 2500), (32, 5e-5, 5000)  # hidden units, weight decay and steps
SEARCH_SHIFT = 0.25  # in log-odds: the sites have more absent queries and weaker models than the default meets
QUERIES, TOP, PAIRS_PER_SITE = 32, 48, 500
DAY, LARGE = 86_400, 10_000
Examples = tuple[Clues, Tensor, Tensor]  # clues, how true each pair is, and its weight


def examples(
    found: list[Clues], truth: np.ndarray, is_kept: np.ndarray, rng: np.random.Generator, pairs: int = PAIRS_PER_SITE
) -> Examples:
    """A weighted sample that favours the first matches, and in which no site counts for much more than another."""
    joined = {name: torch.cat([each[name] for each in found]) for name in found[0]}
    chances = np.broadcast_to(1 / (4 + np.arange(truth.shape[1])), truth.shape)[is_kept]
    chances = (chances * pairs / chances.sum()).clip(max=1)
    places = np.flatnonzero(is_kept)[rng.random(len(chances)) < chances]
    clues = {name: values.flatten()[places] for name, values in joined.items() if name not in NOT_FITTED}
    weight = (pairs / max(len(places), 50)) ** 0.5
    return clues, torch.tensor(truth.ravel()[places], dtype=torch.float32), torch.full((len(places),), weight)


def asked_and_known(site: Images, absent: float, rng: np.random.Generator) -> tuple[Images, Images]:
    """Queries, and a gallery without their passes and without the share `absent` of the identities."""
    people, table = site.people(), site.table
    passes = track_numbers(site.evidence.sightings)
    is_asked = (rng.random(passes.max() + 1) < min(0.3, 6 * QUERIES / passes.max(initial=1)))[passes]
    if table.camera.nunique() > 1 and rng.random() < 0.5:  # from cameras that the gallery lacks
        cameras = rng.permutation(table.camera.unique())
        is_asked = table.camera.isin(cameras[: rng.integers(1, len(cameras) // 2 + 1)]).to_numpy()
    known = site[~is_asked & ~table.identity.isin(people[rng.random(len(people)) < absent])]
    asked = site[is_asked & table.is_fitted & (table.identity != DISTRACTORS)]
    if (table.time != "").all() and rng.random() < 0.15:  # they come back on another day
        asked = replace(asked, table=asked.table.assign(time=(asked.table.time.astype(float) + DAY).astype(str)))
    return asked, known


def search_examples(site: Images, rng: np.random.Generator) -> Iterator[Examples]:
    # Where few are known, a query is more often none of them.
    absent = rng.choice([0, 0, 0.15, 0.5] if len(site.people()) > 20 else [0.15, 0.5, 0.7])
    asked, known = asked_and_known(site, absent, rng)
    if not len(asked) or not len(known):
        return
    if (shape := rng.random()) < 0.15:
        known = known[~known.table.identity.duplicated()]
    elif shape < 0.35:
        known = known.sample(round(len(known) ** rng.uniform(0.3, 1)), rng)
    if rng.random() < 0.1 and len(known) < 2000:  # a parked car
        known = as_frames(known, np.where(np.arange(len(known)) == rng.integers(len(known)), 400, 1), rng).without(
            "track"
        )
    if rng.random() < 0.12 and len(known) > 8 and known.table.is_fitted.any():  # a frame from the gallery's own footage
        is_asked = (known.table.is_fitted & (known.table.identity != DISTRACTORS)).to_numpy()
        is_asked = is_asked & (rng.random(len(known)) < min(0.2, 2 * QUERIES / len(known)))
        if is_asked.any():
            asked, known = known[is_asked], known[~is_asked].without("track")
    unknown = forgetting(rng)
    asked, known = asked.sample(QUERIES, rng).without(*unknown), known.without(*unknown)
    if rng.random() < 0.15:
        asked = asked.without("camera", "time")
    rows, found = zip(
        *Matcher(known.evidence, known.threshold).clues(asked.without("track").evidence, TOP), strict=True
    )
    truth = known.identities[np.concatenate(rows)] == asked.identities[:, None]
    yield examples(list(found), truth, np.ones_like(truth), rng)


def identify_examples(site: Images, rng: np.random.Generator) -> Iterator[Examples]:
    asked, known = asked_and_known(site.of(site.people()), rng.uniform(0.45, 0.7), rng)
    if not len(asked) or not len(known):
        return
    if rng.random() < 0.2:  # one photograph of each
        known = known[~known.table.identity.duplicated()]
    unknown = forgetting(rng)
    asked, known = asked.without(*unknown), known.without(*unknown)
    if (asked.table.track == "").all() or rng.random() < 0.5:
        asked = asked.without("track").sample(4 * QUERIES, rng)
    identities, names = pd.factorize(known.identities)
    passes = track_numbers(asked.evidence.sightings)
    rows, found = zip(
        *Namer(known.evidence, identities, known.threshold).clues(pooled(asked.evidence, passes)), strict=True
    )
    truth = names[torch.cat(rows).numpy()] == asked.identities[np.unique(passes, return_index=True)[1], None]
    yield examples(list(found), truth, np.ones_like(truth), rng)


class Grouping:
    """A site on its way through the rounds of `group`."""

    def __init__(self, site: Images, rng: np.random.Generator) -> None:
        site = site.of(site.people())
        if rng.random() < 0.35:  # many pass by only once
            people, tracks = site.people(), track_numbers(site.evidence.sightings)
            is_first = tracks == pd.Series(tracks).groupby(site.identities).transform("first")
            site = site[is_first | ~site.table.identity.isin(people[rng.random(len(people)) < rng.uniform(0.3, 1.2)])]
        elif rng.random() < 0.15:
            site = site[~site.table.identity.duplicated()]
        self.site, images = site, site.without(*forgetting(rng)).evidence
        self.pass_of = track_numbers(images.sightings)
        self.passes = pooled(images, self.pass_of)
        self.groups = np.arange(len(self.passes))

    def round(self) -> Round:
        return Round(self.passes, self.groups, self.site.threshold, is_first=self.groups.max() + 1 == len(self.groups))

    def advance(self) -> bool:
        """By the coefficients in the file. False where `group` would stop."""
        before = self.groups.max()
        self.groups = self.round().joined() if before else self.groups
        return bool(self.groups.max() < before)

    def examples(self, blocks: int, rng: np.random.Generator) -> Iterator[Examples]:
        """Two groups are as true a pair as the pairs of their images are."""
        if self.groups.max() < 3:
            return
        rows, found = zip(*islice(self.round().clues(), blocks), strict=True)
        candidates, groups = np.concatenate(rows), self.groups[self.pass_of]
        shares = sparse.csr_array((1 / np.bincount(groups)[groups], (groups, pd.factorize(self.site.identities)[0])))
        truth = np.take_along_axis((shares[: len(candidates)] @ shares.T).toarray(), candidates, 1)
        is_fitted = self.site.table.is_fitted.groupby(groups).first().to_numpy()[: len(candidates), None]
        if (is_kept := is_fitted & ~torch.cat([each["is_stranger"] for each in found]).numpy()).any():
            yield examples(list(found), truth, is_kept, rng, PAIRS_PER_SITE * len(found) // 2)


def fit(parts: list[Examples], hidden: int, decay: float, steps: int) -> dict[str, Any]:
    names = list(parts[0][0])
    values = torch.cat([torch.stack([clues[name] for name in names], 1) for clues, _, _ in parts])
    truth, weights = torch.cat([part[1] for part in parts]), torch.cat([part[2] for part in parts])
    lowest, highest = torch.from_numpy(np.quantile(values.numpy(), [0.001, 0.999], axis=0)).float()
    values = values.clamp(lowest, highest)
    mean, deviation = values.mean(0), values.std(0).clamp(min=0.1)
    values = (values - mean) / deviation
    torch.manual_seed(0)
    first, last = torch.nn.Linear(len(names), hidden), torch.nn.Linear(hidden, 1)
    optimiser = torch.optim.Adam([*first.parameters(), *last.parameters()])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=steps)
    for batch in torch.randint(len(values), (steps, BATCH)):
        loss = F.binary_cross_entropy_with_logits(last(first(values[batch]).tanh())[:, 0], truth[batch], weights[batch])
        optimiser.zero_grad()
        (loss + decay * (first.weight.square().sum() + last.weight.square().sum())).backward()
        optimiser.step()
        schedule.step()
    layers = {
        "lowest": lowest,
        "highest": highest,
        "weights": (first.weight / deviation).T,
        "biases": first.bias - first.weight @ (mean / deviation),
        "output": last.weight[0],
        "bias": last.bias[0],
    }
    return {"clues": names} | {
        name: layer.detach().double().round(decimals=4).tolist() for name, layer in layers.items()
    }


def store(question: str, parts: list[Examples]) -> None:
    path, network = probability.COEFFICIENTS, NETWORK_FOR_SEARCH if question == "search" else NETWORK
    stored = (json.loads(path.read_bytes()) if path.exists() else {}) | {question: fit(parts, *network)}
    stored[question]["bias"] += SEARCH_SHIFT if question == "search" else 0
    path.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(each)}' for name, each in stored.items()) + "\n}\n")
    probability.coefficients.cache_clear()
    print(f"{question}: {sum(len(part[1]) for part in parts):,} pairs of {len(parts):,} samples")


def main(
    projects: Annotated[list[Path], typer.Argument(help="Projects in which `dvc repro evaluate` has run.")],
    before: Annotated[list[Path] | None, typer.Option(help="Also this project's network before adaptation.")] = None,
    sites: Annotated[int, typer.Option(help="Random sites of each, for `search` and `identify`.")] = 100,
    only: str = "search identify group regroup",
) -> None:
    keep_freed_memory()
    sets = [*map(open_project, projects), *(open_project(folder, before=True) for folder in before or [])]
    rng, questions = np.random.default_rng(0), only.split()

    def drawn(count: int, most_images: int) -> Iterator[Images]:
        for number, images in enumerate(sets):
            own_count = count if number < len(projects) else count // 3
            yield from random_sites(images, own_count, most_images, rng)
        for _ in range(count):
            yield from random_sites(generated(rng), 1, most_images, rng)

    def untracked() -> Iterator[Images]:
        """Small sites as frames of videos with no track column."""
        for site in drawn(sites // 5, 80):
            yield as_frames(site, rng.poisson(rng.uniform(2, 14), len(site)) + 1, rng).without("track")

    if "search" in questions:
        # Random sites are mostly small, and large galleries have the most look-alikes.
        tests = [images[images.table.split != "train"] for images in sets[: len(projects)]]
        all_sites = chain(drawn(sites, 20_000), *([test] * (sites // 2) for test in tests if len(test) > LARGE))
        store("search", [part for site in all_sites for part in search_examples(site, rng)])
    if "identify" in questions:
        store("identify", [part for site in drawn(sites, 20_000) for part in identify_examples(site, rng)])
    if "group" in questions:
        store("group", [part for site in drawn(sites // 2, 7000) for part in Grouping(site, rng).examples(2, rng)])
    if "regroup" in questions:
        parts: list[Examples] = []
        groupings = [
            Grouping(site, rng) for site in (*drawn(sites // 5, 1200), *drawn(sites // 40, 7000), *untracked())
        ]
        for _ in range(ROUNDS - 1):
            groupings = [grouping for grouping in groupings if grouping.advance()]
            parts += [part for grouping in groupings for part in grouping.examples(12, rng)]
            store("regroup", parts)


if __name__ == "__main__":
    typer.run(main)
