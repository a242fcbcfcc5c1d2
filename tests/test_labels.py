import numpy as np
import pytest
import torch
from sklearn.cluster import DBSCAN
from torch.nn import functional as F

import clepr
from clepr.data.sightings import Sightings
from clepr.evaluation.label_quality import label_figures, pairwise
from clepr.labels import neighbours
from clepr.labels.clustering import dbscan
from clepr.labels.debiasing import centred_per_camera, whitening
from clepr.labels.evidence import Evidence
from clepr.labels.jaccard import camera_jaccard_graph
from clepr.labels.kmeans import estimate_clusters, faiss_gpu
from clepr.methods.builtin.spcl import self_paced_labels
from clepr.methods.registry import settings_of
from clepr.settings.schema import Params
from tests.helpers import clumps, reference, same_partition

SPCL = settings_of(Params(), "spcl")
LABELS = reference("spcl_labels")


def slow_jaccard(features, ranked, k1, k2):
    count = len(features)

    def reciprocal(row, k):
        return {other for other in ranked[row, :k] if row in ranked[other, :k]}

    weights = np.zeros((count, count))
    for row in range(count):
        close = reciprocal(row, k1)
        halves = [reciprocal(other, min(k1, round(k1 / 2) + 1)) for other in close]
        members = sorted(close.union(*(half for half in halves if len(half & close) > 2 / 3 * len(half))))
        weights[row, members] = (2 * features[members] @ features[row] - 2).softmax(0)
    weights = weights[ranked[:, :k2]].mean(1)
    overlap = np.minimum(weights[:, None], weights).sum(2)
    return 1 - overlap / (2 - overlap)


def test_pairs_match_the_authors():
    graph = clepr.jaccard_graph(LABELS["features"].numpy()).tocoo()
    assert graph.row.tolist() == LABELS["pair_rows"].tolist()
    assert graph.col.tolist() == LABELS["pair_columns"].tolist()
    np.testing.assert_allclose(graph.data, LABELS["pair_distances"], atol=1e-5)


@pytest.mark.parametrize(("name", "radius"), [("dbscan_tight", 0.58), ("dbscan", 0.6), ("dbscan_loose", 0.62)])
def test_dbscan_matches_the_authors(name, radius):
    graph = clepr.jaccard_graph(LABELS["features"])
    assert dbscan(graph, radius, 4).tolist() == LABELS[name].tolist()
    assert DBSCAN(radius, min_samples=4, metric="precomputed").fit_predict(graph).tolist() == LABELS[name].tolist()


def test_self_paced_labels_match_the_authors():
    labels, threshold = self_paced_labels(LABELS["features"], SPCL, None)
    assert same_partition(labels, LABELS["self_paced"])
    assert threshold == pytest.approx(LABELS["independence_threshold"].item())


@pytest.mark.parametrize("seed", range(16))
def test_sparse_graph_equals_a_dense_one(seed):
    rng = np.random.default_rng(seed)
    count, k1, k2 = [1, 2, 7, 29, 60, 120, 200, 90][seed % 8], int(rng.integers(2, 31)), int(rng.integers(1, 8))
    features = clumps(seed, count, 6)[0]
    if seed >= 8:
        features = features[rng.integers(count, size=count)]  # duplicates
    ranked = neighbours.neighbours(F.normalize(features), max(k1, k2))
    similarities = (features @ features.T).numpy()
    best = -np.sort(-similarities)[:, : ranked.shape[1]]
    np.testing.assert_allclose(np.take_along_axis(similarities, ranked, 1), best, atol=1e-5)
    assert (ranked[:, 0] == np.arange(count)).all()

    expected, graph = slow_jaccard(features, ranked, k1, k2), clepr.jaccard_graph(features, k1, k2, 0.7).tocoo()
    np.testing.assert_allclose(graph.data, expected[graph.row, graph.col], atol=1e-5)
    expected[graph.row, graph.col] = 1
    assert expected.min() > 0.7 - 1e-5
    labels = DBSCAN(0.55, min_samples=3, metric="precomputed").fit_predict(graph.tocsr())
    assert dbscan(graph.tocsr(), 0.55, 3).tolist() == labels.tolist()


def test_a_distance_of_zero_survives():
    graph = clepr.jaccard_graph([[1, 0]] * 4 + [[0, 1]] * 4, k1=4, k2=4)
    assert graph.nnz == 32
    assert dbscan(graph, 0.1, 4).tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize("arguments", [([],), ([1, 2],), ([[1, np.nan]],), ([[1, 0]], 0), ([[1, 0]], 30, 6, 1)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(clepr.InputError):
        clepr.jaccard_graph(*arguments)


@pytest.mark.parametrize("offset", [0, 1, 30])
def test_bfloat16_finds_the_exact_neighbours(offset):
    features = F.normalize(clumps(0, 1501, 40, 64)[0] + offset / 8)  # an offset crowds the vectors together
    similarities = features.double() @ features.double().T
    found = neighbours._nearest_through_bfloat16(features, features, 10)
    torch.testing.assert_close(similarities.gather(1, found), similarities.topk(10).values, rtol=0, atol=1e-6)


def test_past_the_limit_an_index_gives_the_same_clusters(monkeypatch):
    features, truth = clumps(0, 4000, 200, 32, spread=0.2)
    monkeypatch.setattr(neighbours, "MOST_EXACT_PAIRS", 0)
    assert same_partition(dbscan(clepr.jaccard_graph(features, 20), 0.6, 4), truth)


def test_the_graph_grows_in_proportion():
    small, large = (clepr.jaccard_graph(clumps(0, count, count // 20, 32)[0]).nnz for count in (2000, 8000))
    assert large < 5 * small


def test_camera_aware_labels_see_through_a_camera_bias():
    features, truth = clumps(0, 480, 40, 32, spread=0.2)
    cameras = np.arange(480) // 160
    biased = F.normalize(features + 1.5 * clumps(1, 3, 3, 32)[0][cameras])
    assert pairwise(dbscan(clepr.jaccard_graph(biased, 12, 4), 0.5, 4), truth)[1] < 0.5
    evidence = Evidence(centred_per_camera(biased, cameras), Sightings.of_cameras(cameras))
    graph = camera_jaccard_graph(evidence, (4, 2), (8, 4), 0.5)
    assert same_partition(dbscan(graph, 0.5, 4), truth)


def test_whitening_shrinks_what_varies_within_clusters():
    features, labels = clumps(0, 400, 20, 8, spread=0.05)
    features[:, 0] += torch.tensor(np.random.default_rng(0).normal(size=400))
    gains = whitening(features, torch.tensor(labels), 0.9).norm(dim=1)
    assert gains[0] < 0.3 * gains[1:].min()


def test_the_cluster_count_is_estimated_without_labels():
    assert estimate_clusters(clumps(0, 900, 60, 32, spread=0.2)[0]) == pytest.approx(60, rel=0.1)


def test_faiss_stays_off_a_gpu_that_it_was_not_built_for(monkeypatch):
    for capability, gpu in (((6, 1), None), ((9, 0), 1), ((12, 0), None)):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, capability=capability: capability)
        assert faiss_gpu(torch.device("cuda", 1)) == gpu


def test_label_figures():
    labels, cameras = np.array([0, 0, 0, 1, 1, -1]), np.array([0, 1, 1, 0, 0, 1])
    assert pairwise(labels, np.array([0, 0, 1, 1, 1, 1])) == (2 / 4, 2 / 7)
    expected = {"clusters": 2, "unclustered": 1, "kept_share": 5 / 6, "cameras_per_cluster": 1.5, "stability": 1}
    assert label_figures(labels, cameras, labels) == expected
