"""Labelled embeddings from finished projects, cut into the shapes that users' galleries have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn import functional as F

from clepr.common.files import read_json
from clepr.data.sightings import Sightings
from clepr.labels.evidence import Evidence
from clepr.labels.travel_times import TravelTimes, learn_routes
from clepr.models.feature_file import read_features

DISTRACTORS = "0"  # Market-1501's identity for boxes that show nobody of the set


@dataclass(frozen=True)
class Images:
    """Some images of one set, as one model sees them."""

    name: str
    table: pd.DataFrame  # identity, camera, track, time and split
    looks: torch.Tensor
    travel_times: TravelTimes
    threshold: float | None

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray | pd.Series) -> "Images":
        rows = np.arange(len(self))[np.asarray(rows)]
        return replace(self, table=self.table.iloc[rows].reset_index(drop=True), looks=self.looks[rows])

    @property
    def identities(self) -> np.ndarray:
        return self.table.identity.to_numpy()

    @property
    def evidence(self) -> Evidence:
        has_times = (self.table.time != "").any()
        return Evidence(self.looks, Sightings.of(self.table), self.travel_times if has_times else TravelTimes())

    def split(self, name: str) -> "Images":
        return self[self.table.split == name]

    def without(self, *columns: str) -> "Images":
        return replace(self, table=self.table.assign(**dict.fromkeys(columns, "")))

    def of(self, identities: np.ndarray) -> "Images":
        return self[self.table.identity.isin(identities)]

    def people(self) -> np.ndarray:
        return np.setdiff1d(self.identities, [DISTRACTORS])

    def sample(self, count: int, rng: np.random.Generator) -> "Images":
        return self[np.sort(rng.permutation(len(self))[:count])]

    def half(self, is_fitted: bool) -> "Images":
        """Every other identity of the set is fitted to, and the rest never are. Distractors are in both."""
        return self[(self.table.is_fitted == is_fitted) | (self.table.identity == DISTRACTORS)]


def open_project(folder: Path, before: bool = False) -> Images:
    """The target's images by the project's model, or with `before` by the network that it started from."""
    main = folder / "data" / "runs" / "main"
    run = read_json(main / "training" / "run.json")
    manifest = pd.read_csv(
        folder / "data" / "prepared" / run["settings"]["target"] / "manifest.csv", dtype=object, na_filter=False
    )
    features, splits = (main.parent / "before", []) if before else (main / "features", ["train"])
    splits += ["query", "gallery"]
    looks = np.concatenate([read_features(features / f"{split}.npz").embeddings for split in splits])
    table = manifest.reindex(columns=["identity", "camera", "track", "time", "split"], fill_value="")
    table = table.assign(is_fitted=pd.factorize(table.identity, sort=True)[0] % 2 == 0)
    table = table[table.split.isin(splits)].reset_index(drop=True)
    if before:
        return Images(f"{folder.name}, before", table, torch.from_numpy(looks), TravelTimes(), None)
    threshold = run["threshold"] and run["threshold"]["similarity"]
    return Images(
        folder.name, table, torch.from_numpy(looks), TravelTimes.from_json(run.get("travel_times")), threshold
    )


def generated(rng: np.random.Generator) -> Images:
    """Random points around identities. They add what the real sets lack: many dimensions, easy cases, other times."""
    dimensions, cameras = round(2 ** rng.uniform(4, 8)), rng.integers(1, 7)
    counts = rng.poisson(rng.uniform(0, 4), 400 * cameras) + (rng.random(400 * cameras) < rng.uniform(0.5, 1))
    who, camera = np.divmod(rng.permutation(np.arange(len(counts)).repeat(counts)), cameras)

    def noise(keys: np.ndarray, most: float) -> np.ndarray:
        return rng.uniform(0, most) * rng.normal(size=(keys.max() + 1, dimensions))[keys]

    blur = 0.22 * dimensions**0.4 * rng.choice([0.25, 1, 1])
    looks = rng.normal(size=(400, dimensions))[who] + noise(np.arange(len(who)), blur) + noise(who * 7 + camera, blur)
    looks += noise(camera, 0.3) + noise(0 * who, 1.5)
    table = pd.DataFrame({"identity": who + 1, "camera": camera, "track": "", "time": "", "split": "gallery"})
    table, travel_times = table.astype(str).assign(is_fitted=True), TravelTimes()
    if cameras > 1 and rng.random() < 0.4:
        arrivals, walks = rng.uniform(0, 10 ** rng.uniform(3, 5), 400), rng.uniform(0, 100, cameras)
        times = arrivals[who] + walks[camera] + rng.normal(0, rng.uniform(1, 20), (400, cameras))[who, camera]
        times += (rng.random((400, cameras)) < rng.uniform(0, 0.3))[who, camera] * rng.uniform(0, 3000, 400)[who]
        table["time"] = (times + rng.uniform(0, 3, len(who))).round(2).astype(str)
        by_identity = np.argsort(who, kind="stable")
        pairs = np.stack([by_identity[:-1], by_identity[1:]], 1)
        travel_times = TravelTimes(learn_routes(Sightings.of(table), pairs), rng.uniform(0.07, 0.11))
    return Images("generated", table, F.normalize(torch.tensor(looks, dtype=torch.float32)), travel_times, None)


def as_frames(images: Images, frames: np.ndarray, rng: np.random.Generator) -> Images:
    """Each image becomes a track of so many near-identical frames."""
    rows = np.arange(len(images)).repeat(frames)
    drawn = [torch.from_numpy(rng.integers(len(images), size=len(rows))) for _ in range(4)]
    copies, others = images[rows], [images.looks[each] for each in drawn]
    noise = (others[0] - others[1] + others[2] - others[3]) * float(rng.uniform(0.05, 0.25))
    return replace(copies, table=copies.table.assign(track=rows.astype(str)), looks=F.normalize(copies.looks + noise))


def random_sites(images: Images, count: int, most_images: int, rng: np.random.Generator) -> Iterator[Images]:
    """Sites of every size, with and without cameras, tracks and times."""
    parts = [images[images.table.split != "train"]] * 2 + [images.split("train")]
    parts = [part for part in parts if len(part)]
    for number in range(count):
        site = parts[number % len(parts)]
        people = rng.permutation(site.people())
        if rng.random() < 0.6:
            site = site.of(people[: round(np.exp(rng.uniform(np.log(3), np.log(len(people)))))])
        if rng.random() < 0.2:  # one crop a pass
            site = site[~site.table.duplicated(["identity", "camera"])]
        elif rng.random() < 0.2:
            site = site.sample(max(round(len(site) * rng.uniform(0.1, 0.5)), 4), rng)
        if site.table.camera.nunique() > 2 and rng.random() < 0.25:
            cameras = rng.permutation(site.table.camera.unique())[: rng.integers(1, 4)]
            site = site[site.table.camera.isin(cameras)]
        if len(site) > most_images:
            site = site.of(people[: len(people) * most_images // len(site)])
        if len(site) < 4:
            continue
        if (site.table.track == "").all() and len(site) < most_images / 4 and rng.random() < 0.25:
            frames = rng.uniform(2, min(30, most_images / len(site)))
            site = as_frames(site, rng.poisson(frames, len(site)) + 1, rng)
        yield site if rng.random() < 0.8 else replace(site, threshold=None)


def forgetting(rng: np.random.Generator) -> list[str]:
    """The columns that a user may not have."""
    if rng.random() < 0.3:
        return ["camera", "track", "time"]
    return [column for column, chance in (("track", 0.3), ("time", 0.25)) if rng.random() < chance]
