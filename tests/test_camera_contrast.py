import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional as F

from clepr.data.sightings import Sightings
from clepr.evaluation.label_quality import pairwise
from clepr.labels import neighbours
from clepr.labels.clustering import dbscan
from clepr.labels.debiasing import discriminants, whitening
from clepr.labels.evidence import Evidence
from clepr.labels.identities import camera_labels
from clepr.labels.jaccard import camera_jaccard_graph
from clepr.labels.linking import linked
from clepr.methods.registry import settings_of
from clepr.models.model_file import read_model
from clepr.settings.presets import preset_params
from tests.helpers import adapted, clumps, curves_of, same_partition, synthetic


def sightings(seed, identities=30, cameras=2, shots=3):
    """Features, identities, cameras, and the groups that single cameras saw."""
    features, truth = clumps(seed, identities * cameras * shots, identities, 32, spread=0.2)
    camera = np.arange(len(truth)) // identities % cameras
    return features, truth, camera, truth * cameras + camera


def test_linking_joins_each_identitys_two_sightings(monkeypatch):
    features, truth, cameras, groups = sightings(0, identities=200)
    assert same_partition(linked(features, groups, cameras, 1), truth)
    monkeypatch.setitem(neighbours.SCORES_PER_BLOCK, "cpu", 1)
    assert same_partition(linked(features, groups, cameras, 1), truth)


def test_linking_takes_the_surest_share():
    features, truth, cameras, groups = sightings(0, identities=90)
    noise = clumps(1, len(truth), 90, 32, spread=0)[0] * torch.tensor((truth >= 30) & (cameras == 1))[:, None]
    labels = linked(F.normalize(features + noise), groups, cameras, 1 / 3)
    joined = [identity for identity in range(90) if len(set(labels[truth == identity])) == 1]
    assert 180 - len(set(labels)) == len(joined) >= 24
    assert max(joined) < 30
    assert same_partition(linked(features, groups, cameras, 0), groups)


@pytest.mark.parametrize("seed", range(20))
def test_linking_only_joins_pairs_that_share_no_camera(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 80)
    cameras, groups = rng.integers(0, rng.integers(1, 5), count), pd.factorize(rng.integers(0, count, count))[0]
    labels = linked(clumps(seed, count, 5)[0], groups, cameras, 1)
    table = pd.DataFrame({"label": labels, "group": groups, "camera": cameras})
    assert table.groupby("group").label.nunique().max() == 1
    assert table.groupby(["label", "camera"]).group.nunique().max() == 1
    for _, rows in table.groupby("label"):
        seen_by = rows.groupby("group").camera.nunique()
        assert len(seen_by) == 1 or (len(seen_by) == 2 and seen_by.min() == 1)


@pytest.mark.parametrize("shots", [2, 3, 6])
def test_one_setting_serves_few_shots_and_many(shots):
    features, truth, cameras, _ = sightings(0, identities=60, shots=shots)
    groups = dbscan(
        camera_jaccard_graph(Evidence(features, Sightings.of_cameras(cameras)), (5, 4), (4, 0), 0.5), 0.5, 1
    )
    assert min(pairwise(linked(features, groups, cameras, 1), truth)) > 0.9


def test_a_few_images_from_a_second_camera_do_not_drop_the_rest():
    features, truth = clumps(0, 480, 40, 32, spread=0.2)
    cameras = ((truth < 3) & (np.arange(480) < 240)).astype(int)
    evidence = Evidence(features, Sightings.of_cameras(cameras))
    settings = settings_of(preset_params("cpu"), "camera_contrast")
    assert same_partition(camera_labels(evidence, np.arange(480), True, settings, 0.5), truth)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "least_recall"),
    [
        ({"identities": 40, "shots": 4, "cameras": 2}, 0.7),
        ({"identities": 6, "shots": 4, "cameras": 2}, 0.7),
        ({"identities": 20, "shots": 12, "cameras": 6}, 0.9),
        ({"identities": 20, "shots": 12, "cameras": 1}, 0.9),
        ({"identities": 90, "shots": 12, "cameras": 0}, 0.9),
        ({"identities": 20, "shots": 12, "cameras": 4, "size": (24, 24)}, 0.9),
    ],
    ids=["two cameras and four images", "six identities", "six cameras", "one camera", "no cameras", "square"],
)
def test_the_defaults_find_the_identities(shape, least_recall, params, tmp_path):
    """The texture finds them before any step, so only the loss can show that the network learns them too."""
    # Forty steps of a random network would not see through the augmentation.
    training = {"steps": 20, "batch_size": 32, "bn_group": None, "erase": 0, "jitter": 0, "pad": 0}
    run = params(method="camera_contrast", source="none", camera_contrast=training)
    first, last = curves_of(adapted(run, tmp_path, synthetic(**shape))).itertuples()
    assert last.precision > 0.9
    assert last.recall > least_recall
    assert last.cluster < 0.75 * first.cluster


@pytest.mark.parametrize("share", [0, 0.3])
def test_the_texture_has_its_share_of_the_embedding(share, params, tmp_path):
    run = params(method="camera_contrast", source="none", camera_contrast={"texture_share": share, "whitening": 0})
    encoder = read_model(adapted(run, tmp_path) / "model.safetensors").encoder.eval()
    texture = encoder(torch.from_numpy(synthetic().pixels)).embedding[:, encoder.learnt_dimensions :]
    assert texture.square().sum(1).tolist() == pytest.approx([share] * len(texture), abs=1e-5)


def test_the_shipped_directions_are_those_that_tell_identities_apart():
    identity, truth = clumps(0, 600, 30, 4, spread=0.05)
    nuisance = torch.tensor(np.random.default_rng(0).normal(size=(600, 12)), dtype=torch.float32)
    features = torch.cat([identity, nuisance], 1)
    matrix = discriminants(features - features.mean(0), whitening(features, torch.tensor(truth), 0.99), 4)
    assert matrix.shape == (16, 4)
    assert matrix[4:].norm() < 0.05 * matrix[:4].norm()


@pytest.mark.parametrize(("asked", "given"), [(16, 16), (5000, 2 * 96 + 30)])
def test_the_shipped_embedding_has_at_most_the_dimensions_asked_for(asked, given, params, tmp_path):
    run = params(method="camera_contrast", source="none", camera_contrast={"dimensions": asked})
    encoder = read_model(adapted(run, tmp_path) / "model.safetensors").encoder.eval()
    assert encoder(torch.from_numpy(synthetic().pixels)).embedding.shape == (len(synthetic()), given)
    assert encoder.dimensions == given
