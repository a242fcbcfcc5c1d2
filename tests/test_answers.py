"""Probabilities, `identify` and `group`, on generated embeddings."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch.nn import functional as F

import clepr
from clepr.data.sightings import Sightings
from clepr.evaluation.calibration import find_calibration
from clepr.evaluation.label_quality import pairwise
from clepr.evaluation.ranking import score_rows
from clepr.labels import grouping
from clepr.labels.evidence import Evidence
from clepr.labels.grouping import whole_identities
from clepr.labels.linkage import average_linkage
from clepr.labels.matching import Matcher
from clepr.labels.naming import Namer
from clepr.labels.probability import LIKELY, Calibration
from clepr.labels.timetable import Timetable
from tests.helpers import clumps, same_partition
from tests.test_tracks_and_times import DAY, site, travel_times_of
from tests.test_using_times import table_of


def part(images, rows):
    return Evidence(images.looks[rows], images.sightings[rows], images.travel_times)


def half_known(**shape):
    """Queries from the first camera, a gallery of the even identities in the others, and the identities of both."""
    features, sightings, truth = site(**shape)
    images, is_asked = Evidence(features, sightings), sightings.cameras == 0
    asked, known = np.flatnonzero(is_asked), np.flatnonzero(~is_asked & (truth % 2 == 0))
    return part(images, asked), part(images, known), truth[asked], truth[known]


@pytest.mark.parametrize(
    "shape",
    [
        {"visits": 3},
        {"cameras": 2},
        {"identities": 16, "visits": 3},
        {"identities": 30, "frames": 20, "tracked": True},
        {"identities": 30, "frames": 20},
    ],
    ids=str,
)
@pytest.mark.parametrize("crowded", [0, 3], ids=["spread out", "all alike"])
def test_likely_matches_are_right_whatever_the_shape_and_the_scale(shape, crowded):
    asked, known, asked_truth, known_truth = half_known(spread=0.6, **shape)
    asked, known = (replace(side, looks=F.normalize(side.looks + crowded / 128**0.5)) for side in (asked, known))
    rows, _, probabilities = Matcher(known).matches(asked, 50)
    is_true = known_truth[rows] == asked_truth[:, None]
    assert is_true[probabilities >= LIKELY].mean() > 0.9
    assert (probabilities[is_true] >= LIKELY).mean() > 0.5


@pytest.mark.parametrize("size", [1, 2, 3, 10, 100, 3000])
def test_among_strangers_next_to_nothing_is_likely(size):
    looks = clumps(size, size + 100, size + 100, 64)[0]
    probabilities = Matcher(Evidence.of_looks(looks[100:])).matches(Evidence.of_looks(looks[:100]), 10).probabilities
    assert (probabilities >= LIKELY).any(1).mean() <= (0.05 if size > 3 else 0)


def test_a_parked_car_does_not_make_strangers_likely():
    looks = clumps(0, 140, 140, 64)[0]
    parked = F.normalize(looks[-1] + 0.01 * torch.randn(3000, 64, generator=torch.Generator().manual_seed(0)))
    found = Matcher(Evidence.of_looks(torch.cat([looks[100:-1], parked]))).matches(Evidence.of_looks(looks), 10)
    assert (found.probabilities[:100] >= LIKELY).any(1).mean() <= 0.05
    assert found.probabilities[-1].min() >= LIKELY


def test_a_probability_depends_neither_on_the_other_queries_nor_on_top():
    asked, known, *_ = half_known(spread=1.3, visits=3, frames=2, tracked=True)
    matcher = Matcher(known)
    together, alone = matcher.matches(part(asked, np.arange(290, 310)), 250), matcher.matches(part(asked, [300]), 5)
    assert 0.02 < alone.probabilities.max() < 0.99
    np.testing.assert_allclose(alone.probabilities[0], together.probabilities[10, :5], atol=1e-4)


def test_one_query_in_a_large_gallery_gets_the_same_matches(monkeypatch):
    asked, known, *_ = half_known()
    expected = Matcher(known).matches(part(asked, [0]), 10)
    monkeypatch.setattr("clepr.labels.neighbours.LARGE_GALLERY", 0)
    np.testing.assert_allclose(Matcher(known).matches(part(asked, [0]), 10), expected, atol=1e-4)


def test_the_same_match_is_less_probable_in_a_larger_gallery():
    looks = clumps(0, 50_100, 50_000, 64, spread=1.0)[0]  # the last hundred show the first hundred again
    asked = Evidence.of_looks(looks[50_000:])
    means = []
    for size in (100, 50_000):
        rows, _, probabilities = Matcher(Evidence.of_looks(looks[:size])).matches(asked, 5)
        means.append(probabilities[rows == np.arange(100)[:, None]].sum() / 100)
    assert means[0] > means[1] + 0.1


def test_tracks_that_overlap_are_never_the_same_one():
    features, sightings, truth = site(identities=20, cameras=1, visits=2, frames=4, tracked=True, timed=True)
    times = sightings.times.copy()
    times[4:8] = times[:4]  # identity 0's two tracks
    images = Evidence(features, replace(sightings, times=times))
    rows, _, probabilities = Matcher(images).matches(part(images, [1, 9]), 4, sightings.tracks[[1, 9]])
    assert (truth[rows] == [[0], [1]]).all()
    assert probabilities[0].max() == 0
    assert probabilities[1].min() >= LIKELY
    groups = whole_identities(images)
    assert groups[0] != groups[4]
    assert same_partition(groups[8:], truth[8:])


def test_someone_who_comes_back_another_day_goes_by_looks():
    travel_times = travel_times_of(*site(identities=300, timed=True, seed=1)[:2])
    asked, known, *_ = half_known(timed=True)
    later = Evidence(asked.looks, replace(asked.sightings, times=asked.sightings.times + DAY), travel_times)
    by_looks, timed = (
        Matcher(known).matches(asked, 2),
        Matcher(replace(known, travel_times=travel_times)).matches(later, 2),
    )
    np.testing.assert_allclose(np.sort(timed.probabilities), np.sort(by_looks.probabilities), atol=0.02)


def test_labelled_training_images_lower_probabilities_that_claim_too_much_and_never_raise_them():
    features, sightings, truth = site(spread=0.6, visits=2)
    table = table_of(sightings, truth).assign(time="")
    in_uniform = table.assign(identity=(truth * 3 + np.arange(len(truth)) % 3).astype(str))  # three share each look
    assert find_calibration(table, features.__getitem__) == Calibration()
    assert find_calibration(table.assign(identity=""), None) == Calibration()
    lowered = find_calibration(in_uniform, features.__getitem__)
    asked, known, *_ = half_known(spread=0.6, visits=2)
    usual, careful = (Matcher(known).matches(asked, 4, calibration=each).probabilities for each in (None, lowered))
    assert (careful >= LIKELY).sum() < (usual >= LIKELY).sum() / 2


def test_the_timetable_gives_what_looking_up_each_gap_does():
    travel_times, rng = travel_times_of(*site(identities=300, timed=True, seed=1)[:2]), np.random.default_rng(0)
    times = np.where(rng.random(3000) < 0.1, np.nan, rng.integers(0, 400, 3000))
    rows = Sightings(rng.integers(0, 4, 3000), np.full(3000, -1), times, ("c", "new", "a", "b"))
    timetable = Timetable(rows, travel_times)
    expected = travel_times.log_ratios(rows[np.arange(40)[:, None]], rows)
    assert len(np.unique(expected)) > 10
    np.testing.assert_array_equal([timetable.log_ratios(rows[row : row + 1]) for row in range(40)], expected)


@pytest.mark.parametrize("shape", [{}, {"identities": 12, "visits": 2}, {"frames": 5, "tracked": True}], ids=str)
def test_the_known_are_named_and_strangers_are_not(shape):
    asked, known, truth, known_truth = half_known(spread=0.6, **shape)
    names, probabilities = Namer(known, known_truth // 2).name(asked)
    is_named, is_known = probabilities >= LIKELY, truth % 2 == 0
    assert (is_named & (2 * names == truth))[is_known].mean() > 0.9
    assert is_named[~is_known].mean() <= 0.1


def test_a_tracks_frames_count_together():
    asked, known, truth, known_truth = half_known(spread=0.3, frames=12, tracked=True)
    noise = torch.randn(asked.looks.shape, generator=torch.Generator().manual_seed(0))
    blurred, namer = replace(asked, looks=F.normalize(asked.looks + 0.5 * noise)), Namer(known, known_truth // 2)
    apart = replace(blurred, sightings=replace(asked.sightings, tracks=np.full(len(asked), -1)))
    (names, probabilities), (lone_names, _) = namer.name(blurred), namer.name(apart)
    assert (2 * names == truth).mean() > (2 * lone_names == truth).mean() + 0.15
    assert (pd.Series(probabilities).groupby(asked.sightings.tracks).nunique() == 1).all()


@pytest.mark.parametrize("seed", range(3))
def test_sparse_linkage_is_scipys(seed):
    rng = np.random.default_rng(seed)
    links = np.triu(rng.random((60, 60)) * (rng.random((60, 60)) < 0.3), 1)
    links += links.T
    expected = fcluster(linkage(squareform(1 - links, checks=False), "average"), 1 - 0.25, "distance")
    assert 5 < expected.max() < 30
    assert same_partition(average_linkage(sparse.csr_array(links), np.arange(60), 0.25), expected)


@pytest.mark.parametrize(
    "shape",
    [
        {"visits": 3},
        {"cameras": 2},
        {"identities": 16, "frames": 30},
        {"identities": 16, "frames": 30, "tracked": True},
    ],
    ids=str,
)
def test_groups_are_whole_identities(shape):
    features, sightings, truth = site(spread=0.6, **shape)
    assert min(pairwise(whole_identities(Evidence(features, sightings)), truth)) > 0.9


@pytest.mark.parametrize("seed", [0, 1])
def test_whole_kinds_of_look_alikes_are_not_joined(seed, monkeypatch):
    features, sightings, truth = site(identities=240, visits=2, spread=0.6, seed=seed)
    kinds = F.normalize(torch.randn(6, 128, generator=torch.Generator().manual_seed(0)))
    images = Evidence(F.normalize(features + 1.2 * kinds[truth % 6]), sightings)
    assert pairwise(whole_identities(images), truth)[0] > 0.5
    monkeypatch.setattr(grouping, "LATER_LEAD", -np.inf)
    assert pairwise(whole_identities(images), truth)[0] < 0.4


def test_strangers_stay_apart_and_a_parked_car_is_one_group():
    looks = clumps(0, 100, 100, 64)[0]
    parked = F.normalize(looks[0] + 0.01 * torch.randn(700, 64, generator=torch.Generator().manual_seed(0)))
    groups = whole_identities(Evidence.of_looks(torch.cat([looks, parked, looks[1].expand(700, -1)])))
    assert set(groups[100:800]) == {groups[0]} != {groups[1]} == set(groups[800:])
    assert groups.max() + 1 >= 90


def test_a_large_set_is_grouped_by_an_index_in_another_process(monkeypatch):
    monkeypatch.setattr(grouping, "MOST_EXACT", 1500)
    monkeypatch.setitem(sys.modules, "faiss", None)  # importing it here would fail
    looks, truth = clumps(0, 1600, 200, 64)
    assert min(pairwise(whole_identities(Evidence.of_looks(looks)), truth)) > 0.95


def test_visits_end_at_a_long_gap_but_never_within_a_track():
    rows = [(0, "door", "", 10), (0, "door", "", 9), (0, "yard", "", 50), (0, "door", "", 2000), (0, "door", "", "")]
    rows += [(1, "door", "7", 0), (1, "door", "7", 5000), (1, "door", "8", 5100), (2, "", "", ""), (2, "", "", "")]
    table = pd.DataFrame(rows, columns=["group", "camera", "track", "time"]).astype({"time": str})
    assert clepr.visits(table).to_numpy().tolist() == [
        [0, "door", "9", "10", 2],
        [0, "yard", "50", "50", 1],
        [0, "door", "2000", "2000", 1],
        [0, "door", "", "", 1],
        [1, "door", "0", "5100", 3],
        [2, "", "", "", 2],
    ]


def test_minp_is_the_precision_at_the_last_true_match():
    angles = np.arange(5) / 10
    gallery = np.stack([np.cos(angles), np.sin(angles)], 1)
    assert clepr.score([[1, 0], [1, 0]], gallery, list("ab"), list("abaxb")).mINP == pytest.approx((2 / 3 + 2 / 5) / 2)


def dense_reranking(looks, queries, k1=20, k2=6, share=0.3):
    """Zhong et al.'s distances, one row at a time."""
    squares = 2 - 2 * looks @ looks.T
    order = squares.argsort(1)

    def reciprocal(row, k):
        return {other for other in order[row, : k + 1] if row in order[other, : k + 1]}

    weights = np.zeros_like(squares)
    for row in range(len(looks)):
        own = reciprocal(row, k1)
        halves = [reciprocal(other, k1 // 2) for other in own]
        members = list(own.union(*(half for half in halves if len(half & own) > 2 / 3 * len(half))))
        weights[row, members] = np.exp(-squares[row, members]) / np.exp(-squares[row, members]).sum()
    weights = weights[order[:, :k2]].mean(1)
    shared = np.minimum(weights[:queries, None], weights[queries:]).sum(2)
    return (1 - share) * (1 - shared / (2 - shared)) + share * (squares / squares.max(1)[:, None])[:queries, queries:]


def test_reranking_scores_as_the_dense_original_does():
    features, sightings, truth = site(identities=20, visits=4, spread=1.9)
    order = np.argsort(sightings.cameras, kind="stable")
    looks, truth = features.numpy()[order], truth[order]
    table = table_of(sightings[order], truth).assign(time="", split=["query"] * 80 + ["gallery"] * 160)
    is_true = truth[80:][dense_reranking(looks, 80).argsort(1)] == truth[:80, None]
    expected = ((is_true.cumsum(1) / np.arange(1, 161) * is_true).sum(1) / is_true.sum(1)).mean()
    assert score_rows(table, looks, rerank=True).mAP == pytest.approx(expected, abs=0.005)
    assert expected > score_rows(table, looks).mAP + 0.05
