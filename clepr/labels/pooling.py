"""Rows that count together: the frames of a track, and the passes of an identity."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from clepr.data.sightings import Sightings
from clepr.labels.clues import NO_CAMERA
from clepr.labels.debiasing import class_means
from clepr.labels.evidence import Evidence


def mean_looks(looks: Tensor, classes: np.ndarray) -> Tensor:
    return F.normalize(class_means(looks, torch.from_numpy(classes).to(looks.device)), dim=1)


def track_numbers(sightings: Sightings, apart: np.ndarray | None = None) -> np.ndarray:
    """Each image's track, or the image alone, numbered as they appear. A track is cut where `apart` differs."""
    tracks = np.where(sightings.tracks < 0, -1 - np.arange(len(sightings)), sightings.tracks)
    return pd.factorize(tracks if apart is None else tracks * (apart.max() + 1) + apart)[0]


def pooled(images: Evidence, passes: np.ndarray) -> Evidence:
    """A row for each pass, with the mean looks of all its frames. `passes` are numbered as they appear."""
    sightings, spans = images.sightings, None
    times = pd.Series(np.where(sightings.tracks >= 0, sightings.times, np.nan))
    if times.notna().any():
        spans = times.groupby(passes).agg(["min", "max"]).to_numpy()
    if passes.max() + 1 == len(passes):
        return replace(images, spans=spans)
    middles = pd.Series(sightings.times).groupby(passes).median().to_numpy()
    firsts = sightings[np.unique(passes, return_index=True)[1]]
    return Evidence(mean_looks(images.looks, passes), replace(firsts, times=middles), images.travel_times, spans)


def camera_numbers(sightings: Sightings, among: Sightings) -> np.ndarray:
    """Each row's camera by its number in `among`. One camera for everything says no more than none does."""
    if not sightings.camera_names or not among.camera_names:
        return np.full(len(sightings), NO_CAMERA)
    numbers = {name: number for number, name in enumerate(among.camera_names)}
    own = np.array([numbers.get(name, len(numbers)) for name in sightings.camera_names])[sightings.cameras]
    return np.where(own == 0, NO_CAMERA, own) if len(numbers) == 1 else own


def only_cameras(cameras: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each class's camera, or NO_CAMERA where it has several."""
    ends = pd.Series(cameras).groupby(classes).agg(["min", "max"]).to_numpy()
    return np.where(ends[:, 0] == ends[:, 1], ends[:, 0], NO_CAMERA)
