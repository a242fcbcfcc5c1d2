"""Where a run starts and how much of the network it trains: `quick`, cut backbones, and going on from a model."""

import copy
import re

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

import clepr
from clepr.common.errors import InputError
from clepr.labels.debiasing import blended, supported_share
from clepr.labels.travel_times import Route, TravelTimes
from clepr.methods.files import built_in_names
from clepr.methods.registry import settings_of
from clepr.models.encoder import Architecture, Encoder
from clepr.models.model_file import read_model
from clepr.models.start import with_plain_head
from clepr.project.weights import starting_from
from clepr.settings.presets import preset_params
from tests.helpers import ADAPTING, ROOT, SIZE, adapted, clumps, curves_of, synthetic

OURS = {"method": "camera_contrast", "source": "none"}
CUT = {"last_stage": False, "first_stage_learns": False}


def backbone_weights(folder):
    stored = load_file(folder / "model.safetensors")
    return {
        name.removeprefix("backbone."): each for name, each in stored.items() if re.search(r"conv1(.0)?.weight", name)
    }


def test_no_step_leaves_the_network_as_it_was_and_still_finds_the_identities(params, weights, tmp_path):
    folder = adapted(params(**OURS, camera_contrast=CUT | {"epochs": 1, "steps": 0}), tmp_path)
    start = load_file(weights)
    assert all(torch.equal(each, start[name]) for name, each in backbone_weights(folder).items())
    (epoch,) = curves_of(folder).itertuples()
    assert min(epoch.precision, epoch.recall) > 0.9
    query, gallery = (synthetic().split(name) for name in ("query", "gallery"))
    model = clepr.load(folder / "model.safetensors")
    identities = query.manifest.identity, gallery.manifest.identity
    assert clepr.score(model.embed(list(query.pixels)), model.embed(list(gallery.pixels)), *identities).mAP > 0.9


def test_only_the_middle_stages_learn_and_the_last_is_not_stored(params, weights, tmp_path):
    start, end = load_file(weights), backbone_weights(adapted(params(**OURS, camera_contrast=CUT), tmp_path))
    has_changed = {name.partition(".")[0]: not torch.equal(each, start[name]) for name, each in end.items()}
    assert has_changed == {"conv1": False, "layer1": False, "layer2": True, "layer3": True}


def test_an_enlarging_model_takes_images_of_the_usual_size_and_keeps_its_scale_when_it_goes_on(params, tmp_path):
    model = read_model(adapted(params(**OURS, camera_contrast={"enlargement": 2}), tmp_path) / "model.safetensors")
    assert model.encoder.architecture.size == SIZE
    for encoder in (model.encoder, with_plain_head(copy.deepcopy(model.encoder))):
        assert encoder.normalised(torch.zeros(1, *SIZE, 3)).shape == (1, 3, 2 * SIZE[0], 2 * SIZE[1])


def test_a_backbone_of_fixed_size_is_not_enlarged():
    encoder = Encoder(Architecture("test_vit", (64, 32), enlargement=1.5))
    assert encoder.normalised(torch.zeros(1, 64, 32, 3)).shape == (1, 3, 64, 32)


@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit", "test_convnext", "test_efficientnet"])
def test_every_weight_of_a_cut_backbone_gets_a_gradient(backbone):
    """One that got none would stop a run in several processes."""
    encoder = Encoder(Architecture(backbone, (64, 32), stripes=2, texture_dimensions=8, last_stage=False))
    encoder.freeze_first_stage()
    encoder(torch.rand(4, 64, 32, 3) * 255).neck.square().sum().backward()
    learns = [weight.grad is not None for weight in encoder.parameters() if weight.requires_grad]
    assert len(learns) > 2
    assert all(learns)


def test_the_papers_methods_are_the_same_in_the_quick_preset():
    quick, cpu = preset_params("quick"), preset_params("cpu")
    differ = [name for name in built_in_names() if settings_of(quick, name) != settings_of(cpu, name)]
    assert differ == ["camera_contrast"]
    assert settings_of(quick, "camera_contrast").steps == 0
    assert quick.network == cpu.network


@pytest.mark.parametrize(("backbone", "share"), [("test_resnet", 1), ("test_vit", 0.1), ("test_convnext", 0.1)])
def test_the_rate_follows_the_backbones_family(backbone, share):
    usual = preset_params("cpu")
    params = starting_from(usual, backbone, None)
    assert params.network.backbone == backbone
    assert params.pretrain.lr == pytest.approx(share * usual.pretrain.lr)
    for name in ADAPTING:
        assert settings_of(params, name).lr == pytest.approx(share * settings_of(usual, name).lr)


def test_a_model_brings_its_own_network_and_needs_fewer_epochs(model_path):
    usual = preset_params("cpu")
    params = starting_from(usual, None, model_path)
    assert (params.network.backbone, params.size.person) == ("test_resnet", (32, 16))
    assert settings_of(params, "camera_contrast").epochs <= settings_of(usual, "camera_contrast").epochs / 2
    with pytest.raises(InputError, match="has the `backbone` test_resnet"):
        starting_from(usual, "resnet18", model_path)


def test_going_on_keeps_the_texture_and_what_the_model_knew(params, model_path, tmp_path):
    run = params(**OURS, network={"weights": str(model_path)})
    paths = model_path, adapted(run, tmp_path, synthetic(seed=5)) / "model.safetensors"
    earlier, later = (read_model(path).encoder for path in paths)
    assert torch.equal(earlier.texture.components, later.texture.components)
    assert not torch.equal(earlier.backbone.layer2[0].conv1.weight, later.backbone.layer2[0].conv1.weight)
    old, new = (clepr.load(path).embed(list(synthetic().pixels)) for path in paths)
    assert np.corrcoef((old @ old.T).ravel(), (new @ new.T).ravel())[0, 1] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("method", [*ADAPTING, "source_only"])
def test_every_method_can_start_from_a_model(method, params, model_path, tmp_path):
    run = params(method=method, source="none", network={"weights": str(model_path)})
    later = read_model(adapted(run, tmp_path) / "model.safetensors")
    assert (later.fingerprint == read_model(model_path).fingerprint) == (method == "source_only")


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_of_an_earlier_release_is_a_start(version, params, tmp_path):
    path = ROOT / "tests" / "stored" / f"model-{version}.safetensors"
    run = starting_from(params(**OURS), None, path)
    folder = adapted(run, tmp_path, synthetic(size=run.size.person))
    assert read_model(folder / "model.safetensors").fingerprint != read_model(path).fingerprint


def test_a_model_of_another_size_is_refused(params, model_path, tmp_path):
    with pytest.raises(InputError, match=r"has the `size` \(32, 16\)"):
        adapted(params(**OURS, network={"weights": str(model_path)}), tmp_path, synthetic(size=(24, 24)))


def test_earlier_routes_stay_where_none_was_learnt():
    old = TravelTimes((Route("a", "b", [0], [1, 2]), Route("a", "c", [0], [3, 4])), 0.1)
    new = TravelTimes((Route("a", "b", [0], [5, 6]),), 0.2)
    assert new.besides(old) == TravelTimes((new.routes[0], old.routes[1]), 0.2)
    assert TravelTimes().besides(old) == old


def test_a_blend_has_the_mean_products_of_its_parts():
    features = clumps(0, 200, 20)[0]
    parts = [scale * torch.randn(16, 4, generator=torch.manual_seed(scale)) for scale in (1, 50)]

    def products(matrix):
        return F.normalize((features @ matrix @ matrix.T @ features.T).flatten(), dim=0)

    mean = sum((features @ part @ part.T @ features.T) / (features @ part).square().sum() for part in parts)
    torch.testing.assert_close(products(blended(features, parts, 8)), F.normalize(mean.flatten(), dim=0))


def test_few_members_support_little_whitening():
    pairs, crowds = torch.arange(40) // 2, torch.arange(8000) // 20
    assert supported_share(pairs, 768) < 0.1
    assert supported_share(crowds, 768) > 0.95
    assert supported_share(torch.tensor([0, 1, -1, -1]), 768) == 0
