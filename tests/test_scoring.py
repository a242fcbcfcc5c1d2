import numpy as np
import pandas as pd
import pytest

import clepr
from clepr.evaluation import ranking
from clepr.evaluation.protocol import rows_to_score
from clepr.evaluation.ranking import score_rows
from clepr.evaluation.threshold import find_threshold
from tests.helpers import clumps, reference, synthetic

RANKING = reference("ranking")
ARGUMENTS = [
    RANKING[key] for key in ("query", "gallery", "query_ids", "gallery_ids", "query_cameras", "gallery_cameras")
]


@pytest.mark.parametrize("scores_per_block", [2**25, 1])
def test_scores_match_the_authors_in_any_blocks(monkeypatch, scores_per_block):
    monkeypatch.setattr(ranking, "SCORES_PER_BLOCK", scores_per_block)
    scores = clepr.score(*ARGUMENTS)
    assert scores.mAP == pytest.approx(RANKING["mAP"].item(), abs=1e-9)
    np.testing.assert_allclose(scores.cmc[:10], RANKING["cmc"], atol=1e-7)
    assert scores.skipped > 0


def test_labels_may_be_numbers_or_text_in_any_container():
    query, gallery, ids, gallery_ids, cameras, gallery_cameras = (each.numpy() for each in ARGUMENTS)
    mixed = ids.astype(str), pd.Series(gallery_ids, dtype=float), tuple(cameras), gallery_cameras.astype(str).tolist()
    assert clepr.score((3 * query).tolist(), gallery.astype(float), *mixed).mAP == pytest.approx(RANKING["mAP"].item())


def test_cameras_have_one_numbering():
    # Numbered apart, "b" and "a" would both be camera 0, and the match would be ignored.
    assert clepr.score([[1, 0]], [[1, 0], [0, 1]], ["x"], ["x", "y"], ["b"], ["a", "b"]).mAP == 1


def test_ranks_past_a_small_gallery_equal_the_last():
    scores = clepr.score([[1, 0]], [[1, 0], [1, 1], [0, 1]], [7], [1, 2, 7])
    assert scores.cmc[:10].tolist() == [0, 0] + [1] * 8
    assert scores.mAP == pytest.approx(1 / 3)


@pytest.mark.parametrize("seed", range(4))
def test_ties_never_help(seed):
    rng = np.random.default_rng(seed)
    vector, ids = rng.normal(size=(1, 2048)), rng.permutation([1] * 2 + [2] * 35)
    scores = clepr.score(vector, vector.repeat(37, 0), [1], ids)
    assert scores.mAP == pytest.approx((1 / 36 + 2 / 37) / 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1]], [[1]], [1], [2]), "none of the queries' identities"),
        (([[1]], [[1]], [1], [1], [3], [3]), "the query's own camera"),
        (([[1]], [[1]], [1], [1], [3]), "gallery_cameras"),
        (([[1]], [[1]], [1, 2], [1]), "query_ids"),
        (([[1]], [[1]], [None], [None]), "query_ids"),
        (([[np.nan]], [[1]], [1], [1]), "finite"),
        (([[1, 2]], [[1]], [1], [1]), "values a row"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    with pytest.raises(clepr.InputError, match=message):
        clepr.score(*arguments)


@pytest.mark.parametrize("camera", ["", "only"])
def test_without_cameras_only_the_own_file_is_ignored(camera):
    manifest = pd.DataFrame(
        {"identity": list("aaba"), "camera": camera, "split": ["query"] + ["gallery"] * 3, "picture": list("xxyz")}
    )
    assert score_rows(manifest.assign(track=""), np.array([[1, 0], [1, 0], [1, 1], [0, 1]])).mAP == 0.5


@pytest.mark.parametrize(
    ("first", "mean_precision"),
    [
        (("a", "yard", "", "y"), 5 / 6),
        (("a", "yard", "", "x"), 0.5),
        (("b", "door", "1", "y"), 0.5),
        (("b", "yard", "1", "y"), 1 / 3),
    ],
    ids=["a match", "a copy in another camera", "the own track", "another camera's track of that name"],
)
def test_copies_and_the_own_track_count_neither_way(first, mean_precision):
    rows = [("a", "door", "1", "x"), first, ("b", "yard", "", "w"), ("a", "yard", "", "z")]
    manifest = pd.DataFrame(rows, columns=["identity", "camera", "track", "picture"]).assign(
        split=["query"] + ["gallery"] * 3
    )
    assert score_rows(manifest, np.array([[1, 0], [1, 0], [1, 1], [0, 1]])).mAP == pytest.approx(mean_precision)


def test_curves_sample_whole_identities():
    manifest = synthetic(tested=10).manifest
    assert manifest.iloc[rows_to_score(manifest, 12)].identity.value_counts().tolist() == [4, 4, 4]
    assert (len(rows_to_score(manifest)), len(rows_to_score(manifest, 0))) == (40, 0)


def test_the_threshold_lies_between_same_and_different():
    embeddings = np.array([[1, 0], [0.96, 0.28], [0, 1], [0.28, 0.96]])
    assert find_threshold(embeddings, np.array([0, 0, 1, 1]), 4, "test")["similarity"] == pytest.approx(0.75, abs=0.01)
    assert find_threshold(embeddings, np.zeros(4), 4, "test") is None


def test_the_threshold_rises_with_the_set_that_the_sample_stands_for():
    features, labels = clumps(0, 300, 30, spread=0.7)
    small, large = (find_threshold(features.numpy(), labels, total, "test")["similarity"] for total in (300, 30_000))
    assert large > small + 0.05
