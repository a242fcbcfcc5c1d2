"""Camera Contrast's pseudo-labels, for each shape that data can have. See docs/tracks-and-times.md."""

from typing import Protocol

import numpy as np

from clepr.labels.clustering import dbscan, is_learnable
from clepr.labels.evidence import Evidence
from clepr.labels.jaccard import camera_jaccard_graph, jaccard_graph
from clepr.labels.linking import LEAST_LEAD, linked, merged, without_known_strangers
from clepr.labels.partitions import cameras_per_cluster, renumbered

NEIGHBOURS_PER_CAMERA = 4
LONE_CAMERA_SHARE = 0.9  # past it, most identities are in no second camera
# With no times, a true match stands out less if it is of two single images, or if it is among very many tracks.
LOW_LEAD, MANY_TRACKS = 1.8, 1000
FEWEST_TO_MERGE = 16  # with fewer passes there are too few strangers for a match to stand out from


class Clustering(Protocol):
    k1: int
    k2: int
    camera_k1: int
    camera_k2: int
    radius: float
    min_points: int
    drop_one_camera: bool


def camera_labels(
    evidence: Evidence, passes: np.ndarray, repeats: bool, settings: Clustering, linked_share: float
) -> np.ndarray:
    """Each image's cluster, or -1. `evidence` has a row for each pass, and `passes` gives each image's row.

    `repeats` is what `has_repeats` said of the passes. With a `linked_share` of 0, no groups are joined.
    """
    cameras = evidence.sightings.cameras
    is_one_camera = np.bincount(cameras).max() > LONE_CAMERA_SHARE * len(cameras)
    # Shared neighbours need several rows of an identity in a camera. Tracks are too few for that.
    are_stills = repeats and (evidence.sightings.tracks < 0).mean() > 0.5
    has_many_tracks = not are_stills and (evidence.sightings.tracks >= 0).sum() >= MANY_TRACKS
    if are_stills and is_one_camera and len(evidence) == len(passes):
        graph = jaccard_graph(evidence.looks, settings.k1, settings.k2, settings.radius)
        return dbscan(graph, settings.radius, settings.min_points)

    starts_from_neighbours = are_stills and not is_one_camera
    groups = _groups_of_neighbours(evidence, settings) if starts_from_neighbours else np.arange(len(evidence))
    if (starts_from_neighbours and not evidence.travel_times) or len(evidence) < FEWEST_TO_MERGE:
        groups = linked(evidence.looks, groups, cameras, linked_share)
    elif linked_share:
        is_hard = not evidence.travel_times and (has_many_tracks or (not repeats and len(evidence) == len(passes)))
        groups = merged(evidence, groups, repeats and not starts_from_neighbours, LOW_LEAD if is_hard else LEAST_LEAD)
        if is_hard and has_many_tracks:
            groups = linked(evidence.looks, groups, cameras, linked_share)
    groups = without_known_strangers(evidence, groups)

    labels = renumbered(groups[passes], settings.min_points if starts_from_neighbours else 2)
    shared = renumbered(np.where(cameras_per_cluster(groups, cameras)[groups[passes]] > 1, labels, -1))
    return shared if settings.drop_one_camera and not is_one_camera and is_learnable(shared) else labels


def _groups_of_neighbours(evidence: Evidence, settings: Clustering) -> np.ndarray:
    other_cameras = int(evidence.sightings.cameras.max())
    # With few cameras an image has few true matches in the others, and linking finds those better.
    across = min(settings.k1, NEIGHBOURS_PER_CAMERA * other_cameras), min(settings.k2, other_cameras - 1)
    graph = camera_jaccard_graph(evidence, (settings.camera_k1, settings.camera_k2), across, settings.radius)
    return dbscan(graph, settings.radius, min_points=1)
