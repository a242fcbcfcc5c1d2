"""Embedded images, ready for many questions."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from clepr.common.errors import InputError
from clepr.common.progress import log
from clepr.data.sightings import Sightings
from clepr.labels.evidence import Evidence
from clepr.labels.matching import Matcher
from clepr.labels.naming import Namer
from clepr.labels.travel_times import TravelTimes
from clepr.models.feature_file import StoredFeatures
from clepr.use.arrays import Pictures, listed_images
from clepr.use.changes import without_changed
from clepr.use.known import identities_of
from clepr.use.lazy_model import AnyModel
from clepr.use.sources import Source, features_in_memory, features_of, open_source, table_of_source, table_source


class Gallery:
    """What `model.gallery` gives. Opening is quick, and the images are embedded when they are first needed."""

    def __init__(self, model: AnyModel, source: Source, root: Path | None = None, is_stored: bool = False) -> None:
        self.model, self.root = model, root  # the root of a folder
        self.is_stored = is_stored  # in a feature file, so that its files may have changed since
        self.is_listed = root is None and isinstance(source, pd.DataFrame)  # by the user, as in a CSV
        self._source = source

    def __len__(self) -> int:
        return len(self._source)

    @property
    def table(self) -> pd.DataFrame:
        """Each image's `path`, and its `camera`, `track`, `time` and `identity`, which are empty if not known."""
        return table_of_source(self._source)

    @property
    def features(self) -> StoredFeatures:
        self._source = features_of(self.model, self._source)[0]
        return self._source

    @cached_property
    def evidence(self) -> Evidence:
        """With the model's travel times, which add nothing to a pair that lacks a time or a route."""
        features = self.features
        sightings = Sightings.of(features.table)
        travel_times = self.model.travel_times if np.isfinite(sightings.times).any() else TravelTimes()
        return Evidence(torch.from_numpy(features.embeddings), sightings, travel_times)

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.evidence, self.model.threshold)

    @cached_property
    def namer(self) -> tuple[Namer, np.ndarray]:
        """With the names of the identities, by their numbers."""
        evidence, identities = self.evidence, identities_of(self.table, self.root, self.is_listed)
        rows: np.ndarray = np.flatnonzero(identities != "")
        if len(rows) < len(identities):
            log.warning(f"Known images with no identity are left out ({len(identities) - len(rows):,}).")
        numbers, names = pd.factorize(identities[rows])
        named = replace(evidence, looks=evidence.looks[rows], sightings=evidence.sightings[rows])
        return Namer(named, numbers, self.model.threshold), names

    @cached_property
    def track_numbers(self) -> dict[tuple[str, str], int]:
        """By camera and track."""
        numbers, rows = np.unique(self.evidence.sightings.tracks, return_index=True)
        firsts = self.table.iloc[rows[numbers >= 0]]
        return dict(zip(zip(firsts.camera, firsts.track, strict=True), numbers[numbers >= 0].tolist(), strict=True))

    def drop_changed(self, is_suspect: bool = False) -> None:
        """Leave out the files that have changed since they were embedded."""
        if self.is_stored and len(kept := without_changed(self.model, self.features, is_suspect)) < len(self):
            self._source = kept
            for name in ("evidence", "matcher", "namer", "track_numbers", "one_timed_image_a_camera"):
                vars(self).pop(name, None)

    def timed_like(self, other: "Gallery", times: bool) -> Evidence:
        """These images as queries of `other`. They have travel times only if `times` is set and a route applies."""
        own, routes = self.evidence, other.evidence.travel_times
        if not (times and own.travel_times and routes):
            return replace(own, travel_times=TravelTimes())
        if not routes.apply_to(own.sightings, other.one_timed_image_a_camera):
            log.info("The model has no travel times between these cameras, so this goes by looks alone.")
            return replace(own, travel_times=TravelTimes())
        return own

    @cached_property
    def one_timed_image_a_camera(self) -> Sightings:
        sightings = self.evidence.sightings
        timed = np.flatnonzero(np.isfinite(sightings.times))
        return sightings[timed[np.unique(sightings.cameras[timed], return_index=True)[1]]]


type Images = Gallery | pd.DataFrame | Pictures


def open_gallery(model: AnyModel, images: Images) -> Gallery:
    if isinstance(images, Gallery):
        if images.model.fingerprint != model.fingerprint:
            raise InputError("That gallery was made by another model. Open it again with this one.")
        return images
    if isinstance(images, str | os.PathLike):
        source, path = open_source(model, Path(images)), Path(os.path.abspath(images))
        return Gallery(model, source, path if path.is_dir() else None, isinstance(source, StoredFeatures))
    if isinstance(images, pd.DataFrame):
        return Gallery(model, table_source(images))
    if not (listed := listed_images(images)):
        raise InputError("There are no images in the list.")
    return Gallery(model, features_in_memory(model, listed))
