from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional as F

from clepr.data.sampler import Sampler
from clepr.data.sightings import Sightings
from clepr.evaluation.label_quality import pairwise
from clepr.labels import evidence as evidence_module
from clepr.labels import neighbours
from clepr.labels.evidence import Evidence
from clepr.labels.identities import camera_labels
from clepr.labels.linking import merged, without_known_strangers
from clepr.labels.passes import COUNTED_FRAMES, counted_frames, evidence_of_passes, find_passes, has_repeats
from clepr.labels.travel_times import LEAST_RATIO, TravelTimes
from clepr.methods.registry import settings_of
from clepr.settings.presets import preset_params
from tests.helpers import clumps, same_partition

SETTINGS = settings_of(preset_params("cpu"), "camera_contrast")
WEIGHT = 0.07
WALK, DAY = 30, 86_400  # seconds from one camera to the next


def site(identities=100, cameras=3, visits=1, frames=1, spread=0.8, tracked=False, timed=False, seed=0):
    """Features, sightings and identities, of people who walk past the cameras in turn. `spread` blurs their looks."""
    rng = np.random.default_rng(seed)
    who, camera, visit = np.indices((identities, cameras, visits)).reshape(3, -1)
    looks = rng.normal(size=(identities, 128))[who] + spread * rng.normal(size=(len(who), 128))
    times = rng.uniform(0, 7200, (identities, visits))[who, visit] + WALK * camera + rng.normal(0, 2, len(who))
    passes = np.arange(len(who)).repeat(frames)
    looks = looks[passes] + 0.3 * rng.normal(size=(len(passes), 128))
    times = times[passes] + np.tile(np.arange(frames), len(who)) / 10
    sightings = Sightings(
        camera[passes],
        passes if tracked else np.full(len(passes), -1),
        times if timed else np.full(len(passes), np.nan),
        tuple("abcdef"[:cameras]),
    )
    return F.normalize(torch.tensor(looks, dtype=torch.float32)), sightings, who[passes]


def labels_of(features, sightings, linked_share=0.5):
    passes = find_passes(features, sightings)
    evidence = evidence_of_passes(features[counted_frames(passes)], sightings, passes)
    return camera_labels(evidence.learning_travel_times(WEIGHT), passes, has_repeats(evidence), SETTINGS, linked_share)


def travel_times_of(features, sightings):
    return Evidence(features, sightings).learning_travel_times(WEIGHT).travel_times


def log_ratio(travel_times, start, end, gap):
    first, second = (
        Sightings(np.array([0]), np.array([-1]), np.array([1e9 + time]), (name,))
        for name, time in ((start, 0), (end, gap))
    )
    return travel_times.log_ratios(first, second).item()


@pytest.mark.parametrize(
    "shape",
    [
        {"visits": 4, "spread": 1.1},
        {"visits": 4, "spread": 1.1, "timed": True},
        {"cameras": 2, "spread": 1.0},
        {"cameras": 5, "spread": 1.0},
        {"frames": 20, "tracked": True},
        {"frames": 5, "visits": 3, "tracked": True},
        {"frames": 5, "visits": 2, "cameras": 1, "tracked": True},
        {"frames": 8, "spread": 1.1},
        {"frames": 8, "visits": 4, "spread": 1.1},
        {"frames": 8, "cameras": 2, "identities": 4, "tracked": True},
    ],
    ids=[
        "stills",
        "timed stills",
        "a gate",
        "best shots",
        "tracks",
        "broken tracks",
        "one camera",
        "frames",
        "frames of stills",
        "four people",
    ],
)
def test_each_shape_needs_no_setting(shape):
    features, sightings, truth = site(**shape)
    assert min(pairwise(labels_of(features, sightings), truth)) > 0.9


@pytest.mark.parametrize(("visits", "expected"), [(1, False), (2, True), (4, True), (15, True)])
def test_repeats_within_a_camera_are_told_from_look_alikes(visits, expected):
    features, sightings, _ = site(visits=visits, spread=1.2)
    assert has_repeats(Evidence(features, sightings)) == expected


def test_visitors_of_one_camera_are_not_forced_into_matches():
    features, sightings, truth = site(identities=300, frames=3, tracked=True)
    is_seen = (truth < 60) | (sightings.cameras == truth % 3)
    labels, truth = labels_of(features[is_seen], sightings[is_seen]), truth[is_seen]
    assert (labels[truth < 60] >= 0).all()
    assert (labels[truth >= 60] >= 0).mean() < 0.25


def test_a_share_of_zero_turns_merging_off():
    features, sightings, _ = site(frames=3, tracked=True)
    assert same_partition(labels_of(features, sightings, linked_share=0), sightings.tracks)


def test_a_track_that_swaps_two_people_is_cut():
    features, sightings, truth = site(frames=10, tracked=True)
    tracks = sightings.tracks.copy()
    is_swapped = (np.arange(len(tracks)) % 10 >= 7) & (truth < 10)
    tracks[is_swapped] = (tracks[is_swapped] + 3) % 30  # the next person's track, in the same camera
    swapped = replace(sightings, tracks=tracks)
    precision, recall = pairwise(find_passes(features, swapped), 2 * tracks + is_swapped)
    assert pairwise(tracks, truth)[0] < 0.96 < 0.995 < precision
    assert recall == 1
    assert pairwise(labels_of(features, swapped), truth)[0] > 0.99


def test_runs_of_duplicates_are_found_among_frames_and_not_among_stills():
    features, sightings, _ = site(frames=8, spread=1.1)
    assert same_partition(find_passes(features, sightings), np.arange(len(features)) // 8)
    features, sightings, _ = site(visits=4, spread=1.1)
    assert find_passes(features, sightings).tolist() == list(range(len(features)))


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_thousand_frames_of_a_poster_are_one_run(noise):
    features, sightings, _ = site(frames=8, spread=1.1)
    rows = np.concatenate([np.zeros(1000, np.int64), np.arange(len(features))])
    features = F.normalize(
        features[rows] + noise * torch.tensor(np.random.default_rng(0).normal(size=(len(rows), 128)))
    )
    assert same_partition(find_passes(features.float(), sightings[rows]), rows // 8)


def test_images_with_no_track_may_lie_among_tracks():
    features, sightings, truth = site(frames=4, tracked=True)
    partly = replace(sightings, tracks=np.where(sightings.cameras == 0, -1, sightings.tracks))
    assert min(pairwise(labels_of(features, partly), truth)) > 0.9


@pytest.mark.parametrize(("delay", "is_one"), [(0.2, False), (60, True)])
def test_twins_in_one_camera_at_one_time_stay_apart(delay, is_one):
    features, sightings, _ = site(cameras=1, frames=5, tracked=True, timed=True)
    features[5:10], sightings.times[5:10] = features[:5], sightings.times[:5] + delay
    groups = merged(evidence_of_passes(features, sightings, sightings.tracks), np.arange(100))
    assert (groups[0] == groups[1]) == is_one


def test_merging_finds_the_same_identities_through_the_index_of_very_large_sets(monkeypatch):
    features, truth = clumps(0, 400, 100, dimensions=64)
    evidence = Evidence(features, Sightings.of_cameras(pd.Series(truth).groupby(truth).cumcount().to_numpy()))
    searches = []
    monkeypatch.setattr(neighbours, "MOST_EXACT_PAIRS", 0)
    monkeypatch.setattr(neighbours, "safely", lambda work, *values: searches.append(work) or work(*values))
    assert min(pairwise(merged(evidence, np.arange(len(truth))), truth)) > 0.95
    assert searches


def test_known_strangers_leave_a_cluster_however_it_was_formed():
    spans = np.array([[0, 100], [10, 20], [30, 40], [101, 110], [0, 100], [np.nan, np.nan], [50, 60]])
    sightings = Sightings(np.array([0, 0, 0, 0, 1, 0, 0]), np.array([0, 1, 2, 3, 4, -1, 0]), spans[:, 0])
    labels = without_known_strangers(Evidence(torch.eye(7), sightings, spans=spans), np.zeros(7, np.int64))
    assert same_partition(labels, [0, 1, 2, 0, 0, 0, 0])


def test_a_long_track_counts_once():
    passes = np.array([0] * 1000 + [1, 1, 2, 2, 3, 3])
    assert len(counted_frames(passes)) == COUNTED_FRAMES + 6
    sampler = Sampler(passes // 2, np.zeros(len(passes), np.int64), 8, 4, None, seed=0, passes=passes)
    rows = np.concatenate([sampler.draw() for _ in range(200)])
    assert np.bincount(passes[rows]) / len(rows) == pytest.approx([0.25] * 4, abs=0.04)
    assert len(set(rows)) > 200


def test_travel_times_are_learnt_both_ways():
    travel_times = travel_times_of(*site(identities=300, timed=True)[:2])
    assert [route.start + route.end for route in travel_times.routes] == ["ab", "ac", "bc"]
    assert log_ratio(travel_times, "a", "b", WALK) == log_ratio(travel_times, "b", "a", -WALK) > 3
    assert log_ratio(travel_times, "a", "c", 2 * WALK) > 3
    assert log_ratio(travel_times, "a", "b", -WALK) < 0.5
    assert TravelTimes.from_json(travel_times.to_json()) == travel_times


def test_what_is_not_known_counts_for_nothing_and_no_gap_rules_a_match_out():
    travel_times = travel_times_of(*site(timed=True)[:2])
    assert log_ratio(travel_times, "a", "new", WALK) == log_ratio(travel_times, "a", "b", np.nan) == 0
    for gap in (DAY, -DAY, 1e9):
        assert log_ratio(travel_times, "a", "b", gap) == pytest.approx(np.log(LEAST_RATIO), abs=0.01)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("way", ["shuffled", "shuffled around a night", "all equal"])
def test_times_that_say_nothing_give_no_route(way, seed):
    features, sightings, _ = site(identities=300, timed=True, seed=seed)
    times = np.random.default_rng(seed).permutation(sightings.times)
    times = {"shuffled": times, "shuffled around a night": times + DAY * (times > 3600), "all equal": 0 * times}[way]
    assert not travel_times_of(features, replace(sightings, times=times))


@pytest.mark.parametrize("way", ["as they are", "clocks differ", "a night", "whole seconds", "overlap", "some missing"])
def test_times_find_what_looks_alone_miss(way):
    features, sightings, truth = site(identities=300, spread=2.0, timed=True)
    times, cameras = sightings.times, sightings.cameras
    times = {
        "as they are": times,
        "clocks differ": times + np.array([0, 3 * DAY, -3600])[cameras],
        "a night": times + DAY * (truth % 2),
        "whole seconds": times.round(),
        "overlap": times - WALK * cameras,
        "some missing": np.where(truth % 10, times, np.nan),
    }[way]
    by_looks = pairwise(labels_of(features, replace(sightings, times=times * np.nan)), truth)
    with_times = pairwise(labels_of(features, replace(sightings, times=times)), truth)
    assert with_times[0] > by_looks[0]
    assert with_times[1] > by_looks[1] + 0.3


def test_someone_who_comes_back_the_next_day_is_still_joined():
    features, sightings, truth = site(identities=200, timed=True)
    times = sightings.times + DAY * ((truth < 10) & (sightings.cameras == 2))
    labels = labels_of(features, replace(sightings, times=times))
    assert same_partition(labels[truth < 10], truth[truth < 10])


def test_the_nearest_by_evidence_agree_with_a_plain_loop(monkeypatch):
    monkeypatch.setattr(evidence_module, "PAIRS_PER_BLOCK", 100)
    features, sightings, _ = site(identities=40, timed=True)
    evidence = Evidence(features, sightings).learning_travel_times(WEIGHT)
    assert evidence.travel_times
    own, others = evidence.by_camera()[1]
    names, times = np.array(sightings.camera_names)[sightings.cameras], sightings.times
    for row, found in zip(own[:5], evidence.nearest(own, others, 3), strict=False):
        ratios = [log_ratio(evidence.travel_times, "b", names[other], times[other] - times[row]) for other in others]
        scores = pd.Series((features[others] @ features[row]).numpy() + WEIGHT * np.array(ratios), others)
        assert found.tolist() == scores.nlargest(3).index.tolist()


@pytest.mark.parametrize("tracks_in_a_camera", [1, 2])
def test_a_large_sites_tracks_are_clustered_by_their_shared_neighbours(tracks_in_a_camera, monkeypatch):
    monkeypatch.delattr("clepr.labels.identities.merged")
    looks, truth = clumps(0, 1200, 200 // tracks_in_a_camera, 32, spread=0.6)
    evidence = Evidence(looks, Sightings(np.arange(1200) // 200, np.arange(1200), np.full(1200, np.nan)))
    settings, passes = settings_of(preset_params("cpu"), "camera_contrast"), np.arange(1200).repeat(2)
    assert min(pairwise(camera_labels(evidence, passes, False, settings, 0.8), truth[passes])) > 0.9
