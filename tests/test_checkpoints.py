"""Other projects' checkpoints, laid out as their code saves them, with random weights."""

import argparse
import re
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from clepr.common.errors import InputError
from clepr.models.checkpoints import read_tensors
from clepr.models.encoder import Architecture, Encoder, imagenet_encoder
from clepr.models.pickles import STORAGES
from clepr.settings.params import read_params
from clepr.settings.schema import Network
from tests.helpers import clepr, refusal, write_image

HEAD = torch.ones(3)


@pytest.fixture
def body(weights):
    state = load_file(weights)
    return {name: each + torch.rand(each.shape) if each.ndim else each for name, each in state.items()}


def loaded(path="checkpoint", backbone="test_resnet", size=(32, 16)):
    return imagenet_encoder(Network(backbone=backbone, weights=str(path)), size).backbone.state_dict()


def numbered(body, first_stage):
    numbers = {"conv1": 0, "bn1": 1} | {f"layer{stage + 1}": first_stage + stage for stage in range(4)}
    state = {re.sub(r"^\w+", lambda part: f"module.base.{numbers[part[0]]}", name): body[name] for name in body}
    return state | {"module.feat_bn.weight": HEAD}


def torchreid(body):
    state = {f"module.{name}": each for name, each in body.items()} | {"module.classifier.weight": HEAD}
    optimizer = torch.optim.Adam([torch.zeros(1)])
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [20])
    around = {"rank1": np.float32(0.9), "optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}
    return {"state_dict": state, "epoch": 60} | around


def fast_reid(body):
    heads = dict.fromkeys(("pixel_mean", "pixel_std", "heads.weight", "heads.bottleneck.0.bias"), HEAD)
    return {"model": {f"backbone.{name}": each for name, each in body.items()} | heads, "metric": np.float64(0.8)}


def spcl(body):
    state = numbered(body, 4)
    for norm in [name.removesuffix("running_mean") for name in state if name.endswith("running_mean")]:
        for name in [name for name in state if name.startswith(norm)]:
            target = state.pop(name)
            state |= {name.replace(norm, f"{norm}BN_T."): target, name.replace(norm, f"{norm}BN_S."): target + 1}
    return {"state_dict": state, "best_mAP": np.float64(0.7)}


def mmt(body):
    return {"state_dict": numbered(body, 3) | {"module.classifier.weight": HEAD}, "cmc": np.arange(3.0)}


def cluster_contrast(body):
    return {"state_dict": numbered(body, 4) | {"module.gap.p": HEAD}, "args": argparse.Namespace(lr=0.1)}


def early_torchvision(body):
    return {name: each for name, each in body.items() if "num_batches" not in name} | {"fc.weight": HEAD}


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("layout", [torchreid, fast_reid, spcl, mmt, cluster_contrast, early_torchvision])
def test_each_projects_checkpoint_gives_every_weight(layout, is_old, body):
    path = Path("checkpoint")
    torch.save(layout(body), path, _use_new_zipfile_serialization=not is_old)
    if is_old:  # as NumPy 1 named it
        path.write_bytes(path.read_bytes().replace(b"numpy._core.", b"numpy.core."))
    torch.testing.assert_close(loaded(), body, atol=0, rtol=0)


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize("is_old", [False, True])
def test_no_code_is_run(is_old, body):
    torch.save({"state_dict": body, "extra": Touches()}, "checkpoint", _use_new_zipfile_serialization=not is_old)
    with pytest.raises(InputError, match="would run code"):
        loaded()
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda body: body | {"layer1.1.conv1.weight": torch.ones(1, 1, 1, 1)}, "no place for its layer1.1.conv1"),
        (lambda body: body | {"NL_2.0.g.weight": torch.ones(1, 1, 1, 1)}, "non-local"),
        (lambda body: body | {"bn1.bias": HEAD}, "another shape for bn1.bias"),
        (lambda body: body | {"bn1.bias": body["bn1.bias"] / 0}, "not finite: bn1.bias"),
        (lambda body: {name: body[name] for name in body if name != "bn1.running_var"}, "lacks bn1.running_var"),
        (lambda body: {"net": body}, "holds no weights"),
        (lambda body: HEAD, "holds no weights"),
    ],
)
def test_every_tensor_is_accounted_for(change, message, body):
    torch.save(change(body), "checkpoint")
    with pytest.raises(InputError, match=message):
        loaded()


def test_the_old_format_keeps_views_types_and_parameters():
    values = torch.randn(4, 6)
    tensors = {"turned": values.T, "part": values[1:, ::2], "learnt": torch.nn.Parameter(values), "none": values[:0]}
    tensors |= {str(dtype): (10 * values).to(dtype) for dtype in STORAGES.values()} | {"empty": torch.ones(0)}
    beside = {"seen": {1, 2}, "size": values.shape, "device": values.device, "note": b"\xff"}
    torch.save({"model": tensors} | beside, "checkpoint", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_tensors(Path("checkpoint")), tensors, atol=0, rtol=0)


@pytest.mark.parametrize("kept", [0, 5, 2000, -1000])
def test_a_damaged_file_is_refused(kept, body, weights):
    torch.save(body, "checkpoint")
    torch.save(body, "old", _use_new_zipfile_serialization=False)
    for content in (Path("checkpoint").read_bytes(), Path("old").read_bytes(), weights.read_bytes()):
        Path("checkpoint").write_bytes(content[:kept])
        with pytest.raises(InputError, match="damaged"):
            loaded()


@pytest.mark.parametrize("backbone", ["test_vit", "test_convnext", "test_efficientnet"])
def test_timms_own_files_load_with_their_classifiers(backbone):
    state = timm.create_model(backbone).state_dict()
    save_file(state, "checkpoint")
    name, tensor = list(loaded(backbone=backbone, size=(64, 32)).items())[-1]
    assert tensor.equal(state[name])


@pytest.mark.parametrize("other", ["resnet34", "resnet50", "wide_resnet50_2"])
def test_init_refuses_another_depth_or_width_before_it_reads_the_sets(other):
    with torch.device("meta"):
        shapes = timm.create_model(other).state_dict()
    torch.save(fast_reid({name: torch.zeros(()).expand(each.shape) for name, each in shapes.items()}), "other.pth")
    assert f"It fits {other}:" in refusal("init", "site", "--target", "nowhere", "--weights", "other.pth")
    assert not Path("site").exists()


def test_init_sees_that_a_checkpoint_is_of_an_ibn_network():
    state = Encoder(Architecture("resnet18", (32, 16), ibn=True)).backbone.state_dict()
    torch.save(cluster_contrast(state), "ibn.pth.tar")
    for seed in range(6):
        write_image(Path(f"crops/{seed}.png"), seed)
    clepr("init", "site", "--target", "crops", "--weights", "ibn.pth.tar")
    assert read_params(Path("site/params.yaml")).network.ibn
    with pytest.raises(InputError, match=r"Set `network\.ibn` to true"):
        loaded("ibn.pth.tar", "resnet18")
