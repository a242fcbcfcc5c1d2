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
ONE_CROP_LEAD = 1.8  # two single images stand out less than two groups' means do
MANY_TRACKS, MANY_CAMERAS = 1000, 4  # on so large a site, merging alone leaves identities in pieces
NEIGHBOURS_OF_A_TRACK = (2, 1)  # within its camera: the nearest other track, and none to average with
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
    is_one_camera = are_of_one_camera(cameras)
    # Shared neighbours need several rows of an identity: stills in one camera, or tracks in several cameras.
    are_stills = repeats and (evidence.sightings.tracks < 0).mean() > 0.5
    if are_stills and is_one_camera and len(evidence) == len(passes):
        graph = jaccard_graph(evidence.looks, settings.k1, settings.k2, settings.radius)
        return dbscan(graph, settings.radius, settings.min_points)

    are_many_tracks = (evidence.sightings.tracks >= 0).sum() >= MANY_TRACKS and cameras.max() + 1 >= MANY_CAMERAS
    starts_from_neighbours = (are_stills or are_many_tracks) and not is_one_camera
    groups = np.arange(len(evidence))
    if starts_from_neighbours:
        groups = _groups_of_neighbours(evidence, settings, bool(are_stills))
    if (starts_from_neighbours and not evidence.travel_times) or len(evidence) < FEWEST_TO_MERGE:
        groups = linked(evidence.looks, groups, cameras, linked_share)
    elif linked_share:
        is_one_crop = not repeats and len(evidence) == len(passes) and not evidence.travel_times
        lead = ONE_CROP_LEAD if is_one_crop else LEAST_LEAD
        groups = merged(evidence, groups, repeats and not starts_from_neighbours, lead)
    groups = without_known_strangers(evidence, groups)

    labels = renumbered(groups[passes], settings.min_points if are_stills and starts_from_neighbours else 2)
    shared = renumbered(np.where(cameras_per_cluster(groups, cameras)[groups[passes]] > 1, labels, -1))
    return shared if settings.drop_one_camera and not is_one_camera and is_learnable(shared) else labels


def are_of_one_camera(cameras: np.ndarray) -> bool:
    return bool(np.bincount(cameras).max() > LONE_CAMERA_SHARE * len(cameras))


def _groups_of_neighbours(evidence: Evidence, settings: Clustering, are_stills: bool) -> np.ndarray:
    within, k1 = (settings.camera_k1, settings.camera_k2), settings.k1
    if not are_stills:  # an identity has fewer tracks than stills
        within, k1 = NEIGHBOURS_OF_A_TRACK, 2 * k1 // 3
    other_cameras = int(evidence.sightings.cameras.max())
    # With few cameras an image has few true matches in the others, and linking finds those better.
    across = min(k1, NEIGHBOURS_PER_CAMERA * other_cameras), min(settings.k2, other_cameras - 1)
    graph = camera_jaccard_graph(evidence, within, across, settings.radius)
    return dbscan(graph, settings.radius, min_points=1)
