import copy
import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import yaml
from huggingface_hub import constants
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn

import clepr
from clepr.common.errors import InputError
from clepr.models.backbone import build_backbone
from clepr.models.batchnorm import GroupedBatchNorm, group_batchnorms, with_own_batchnorms
from clepr.models.encoder import Architecture, Encoder, imagenet_encoder
from clepr.models.feature_file import read_features
from clepr.models.inference import Embedder
from clepr.models.model_file import read_model, save_model
from clepr.project.params_text import params_text
from clepr.settings.params import read_params
from clepr.settings.schema import Network
from tests.helpers import ROOT, adapted, synthetic, write_weights

STORED = ROOT / "tests" / "stored"
PIXELS = torch.from_numpy(synthetic().pixels[:16])


@pytest.mark.parametrize("way", ["_by_kernels", "_as_formula"])
@pytest.mark.parametrize("shape", [(12, 5), (12, 5, 4, 3)])
def test_groups_are_consecutive_images_as_on_separate_devices(way, shape):
    torch.manual_seed(0)
    plain = nn.BatchNorm1d(5) if len(shape) == 2 else nn.BatchNorm2d(5)
    nn.init.normal_(plain.weight)
    devices = [copy.deepcopy(plain) for _ in range(3)]
    values, direction = torch.randn(shape, requires_grad=True), torch.randn(shape)
    expected = torch.cat([norm(part) for norm, part in zip(devices, values.chunk(3), strict=True)])
    found = getattr(GroupedBatchNorm(plain, 4), way)(values, 3)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, values, direction) for each in (found, expected)))
    torch.testing.assert_close(plain.running_var, sum(norm.running_var for norm in devices) / 3)
    torch.testing.assert_close(plain.running_mean, sum(norm.running_mean for norm in devices) / 3)


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["test_resnet", "resnet18", "test_efficientnet", "test_convnext", "test_vit"])
def test_any_backbone_trains_and_embeds_as_it_trained(backbone, params, tmp_path):
    network = {"backbone": backbone, "weights": str(write_weights(tmp_path / "w.safetensors", backbone))}
    size = {"person": [64, 32]}
    target = synthetic(size=(64, 32))
    run = params(method="camera_contrast", source="none", network=network, size=size)
    model = clepr.load(adapted(run, tmp_path, target) / "model.safetensors")
    assert model.size == (64, 32)

    encoder = imagenet_encoder(run.network, (64, 32))
    pixels = torch.from_numpy(target.pixels[:16])
    group_batchnorms(encoder, 8)
    encoder(pixels)
    folded = Embedder(encoder, torch.device("cpu"), torch.float32)(pixels)
    torch.testing.assert_close(folded, encoder.eval()(pixels).embedding, atol=1e-5, rtol=0)


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50", "resnet26d"])
def test_a_resnets_last_stage_keeps_the_resolution(backbone):
    assert Encoder(Architecture(backbone, (64, 32))).maps(torch.zeros(2, 64, 32, 3))[0].shape[2:] == (4, 2)


def test_the_source_twin_shares_all_but_batchnorm(params):
    encoder = imagenet_encoder(params().network, (32, 16))
    twin = with_own_batchnorms(encoder)
    twin(PIXELS)
    assert twin.backbone.layer1[0].conv1.weight is encoder.backbone.layer1[0].conv1.weight
    assert twin.backbone.bn1.weight is not encoder.backbone.bn1.weight
    assert twin.neck.running_mean.any()
    assert not encoder.neck.running_mean.any()


def test_ibn_weights_load_as_their_authors_saved_them(weights):
    state = Encoder(Architecture("test_resnet", (32, 16), ibn=True)).backbone.state_dict()
    assert {"layer3.0.bn1.IN.weight", "layer3.0.bn1.BN.running_var", "layer4.0.bn1.weight"} <= state.keys()
    torch.save({"state_dict": {f"module.{key}": value for key, value in state.items()}}, "ibn.pth.tar")
    encoder = imagenet_encoder(Network(backbone="test_resnet", weights="ibn.pth.tar", ibn=True), (32, 16))
    torch.testing.assert_close(encoder.backbone.state_dict(), state)
    assert encoder(PIXELS, torch.bfloat16).neck.isfinite().all()
    with pytest.raises(InputError, match=r"`network\.weights`.*lacks"):
        imagenet_encoder(Network(backbone="test_resnet", weights=str(weights), ibn=True), (32, 16))


def test_unreachable_weights_never_mean_a_random_start(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.setattr(timm.models._builder, "load_pretrained", offline)
    with pytest.raises(InputError, match=r"resnet18\.tv_in1k.*`network\.weights`"):
        imagenet_encoder(Network(backbone="resnet18.tv_in1k"), (32, 16))


@pytest.mark.parametrize("backbone", ["resnet17", "resnet18.nothing", "hf-hub:someone/resnet18"])
def test_an_unknown_backbone_is_refused(backbone):
    with pytest.raises(InputError, match=r"`network\.backbone`"):
        imagenet_encoder(Network(backbone=backbone), (32, 16))


@pytest.mark.parametrize(
    ("model_file", "feature_file"), [("1", "1"), ("2", "1-of-model-2"), ("3", "2"), ("4", "2-of-model-4")]
)
def test_each_format_opens_and_gives_the_same_embeddings(model_file, feature_file):
    model = clepr.load(STORED / f"model-{model_file}.safetensors")
    features = read_features(STORED / f"features-{feature_file}.npz")
    assert features.model == model.fingerprint
    assert model.threshold is not None
    assert (model.embed(STORED / path for path in features.paths) * features.embeddings).sum(1).min() > 0.999


def test_the_newest_formats_open_whole():
    model = read_model(STORED / "model-3.safetensors")
    assert model.encoder.is_cut
    assert model.encoder.architecture.enlargement == 1
    assert read_model(STORED / "model-4.safetensors").encoder.architecture.enlargement == 1.5
    assert [(route.start, route.end) for route in model.travel_times.routes] == [("0", "1")]
    known = read_features(STORED / "features-2.npz").table[["identity", "camera", "track", "time"]]
    assert known.to_numpy().tolist() == [["anna", "0", "7", "12.5"], ["ben", "1", "7", "40"], ["", "1", "", ""]]
    written = yaml.safe_load((STORED / "params-2.yaml").read_bytes())
    reopened = yaml.safe_load(params_text(read_params(STORED / "params-2.yaml")))
    for key, value in written.items():
        assert reopened[key].items() >= value.items() if isinstance(value, dict) else reopened[key] == value


def test_newer_formats_are_refused():
    with safe_open(STORED / "model-1.safetensors", "pt") as file:
        header = json.loads(file.metadata()["clepr"]) | {"version": 9}
    save_file({"other": torch.zeros(1)}, "new.safetensors", {"clepr": json.dumps(header)})
    np.savez("new.npz", version=9)
    for read, name in ((clepr.load, "new.safetensors"), (read_features, "new.npz")):
        with pytest.raises(InputError, match=r"format 9.*Upgrade clepr"):
            read(Path(name))


@pytest.mark.parametrize("fault", ["a key is missing", "a key is extra", "every key is wrapped"])
def test_a_model_loads_strictly(fault, monkeypatch):
    """Each is saved with a right checksum, so that only the loading can refuse it."""
    encoder = Encoder(Architecture("test_resnet", (32, 16)))
    weights = {key: value.contiguous() for key, value in encoder.state_dict().items()}
    faulty = {
        "a key is missing": {key: value for key, value in weights.items() if key != "neck.weight"},
        "a key is extra": weights | {"classifier.weight": torch.zeros(1)},
        "every key is wrapped": {f"module.{key}": value for key, value in weights.items()},
    }
    monkeypatch.setattr(encoder, "state_dict", lambda: faulty[fault])
    save_model(Path("faulty.safetensors"), encoder, {})
    with pytest.raises(InputError, match="not a clepr model"):
        clepr.load("faulty.safetensors")


@pytest.mark.parametrize(("asked", "given"), [(30, 30), (1_500_000_000, 86_400)])
def test_the_hub_gets_a_timeout_that_the_system_can_wait_for(asked, given, monkeypatch):
    waits, names = [], ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
    for name in names:
        monkeypatch.setattr(constants, name, asked)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: waits.extend(getattr(constants, name) for name in names))
    build_backbone("resnet18", (32, 16), 1, False, download=True)
    assert waits == [given, given]
