"""The memory plan at the `paper` preset, on sizes that are counted from the real ResNet-50."""

import copy
import re

import pytest
import torch

from clepr.common.errors import InputError
from clepr.models.batchnorm import group_batchnorms
from clepr.models.encoder import Architecture, Encoder
from clepr.models.recompute import recomputing
from clepr.settings.presets import preset_params
from clepr.training import preflight
from clepr.training.memory import GIB, check_fits, plan_memory, step_bytes
from tests.helpers import ADAPTING, model_bytes, synthetic

SIZE, IMAGES, TESTED = (256, 128), 12_936, 19_281
TARGET_BYTES = IMAGES * 256 * 128 * 3
# What a card of so many GB leaves free, once the driver and CUDA have taken theirs. The T4's is the 16.
FREE = {8: 7.0, 12: 10.9, 16: 14.3, 24: 22.5, 80: 78.0}


def workload(method, **overrides):
    run = preset_params("paper").overlay({"source": "labelled"} | overrides)
    if method == "pretrain":
        return preflight.pretraining(run, SIZE, IMAGES, TESTED)
    return preflight.adaptation(run.overlay({"method": method}), SIZE, IMAGES, TESTED)


@pytest.mark.slow
@pytest.mark.parametrize("card", FREE)
@pytest.mark.parametrize("method", ["pretrain", *ADAPTING])
def test_every_method_fits_every_card_with_its_own_batch(method, card):
    work = workload(method)
    plan = plan_memory(work, torch.bfloat16, round(FREE[card] * GIB))
    check_fits(plan, work, torch.bfloat16)
    assert plan.recomputes == (
        (card <= 12 and work.settings.batch_size == 256) or (card == 8 and work.needs.teachers > 0)
    )
    assert plan.need + plan.spare == round(FREE[card] * GIB)
    assert plan.spare >= TARGET_BYTES or card == 8


@pytest.mark.slow
def test_the_count_agrees_with_what_autograd_really_keeps():
    architecture, kept = Architecture("resnet50", SIZE, pooling="gem"), {}
    encoder = Encoder(architecture)
    weights = {parameter.data_ptr() for parameter in encoder.parameters()}

    def keep(tensor):
        if tensor.untyped_storage().data_ptr() not in weights:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        encoder(torch.zeros(2, *SIZE, 3))
    activations = 128 * sum(kept.values())
    assert activations < step_bytes(architecture, torch.float32, 256, 1, False) < 1.1 * activations
    assert 0.5 * activations < step_bytes(architecture, torch.bfloat16, 256, 1, False) < 0.62 * activations


@pytest.mark.slow
def test_a_run_that_cannot_fit_names_a_batch_that_does():
    work, free = workload("camera_contrast"), 5 * GIB
    with pytest.raises(InputError, match=r"`camera_contrast\.batch_size` = 256 needs .* 5\.0 GiB are free") as error:
        check_fits(plan_memory(work, torch.bfloat16, free), work, torch.bfloat16)
    batch = int(re.search(r"batch_size` to (\d+)", str(error.value))[1])
    smaller = workload("camera_contrast", camera_contrast={"batch_size": batch})
    assert plan_memory(smaller, torch.bfloat16, free).spare >= 0
    assert plan_memory(work, torch.bfloat16, free, processes=2).spare >= 0


@pytest.mark.parametrize("group", [None, 4])
@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_recomputing_gives_the_same_gradients_and_updates_batchnorm_once(backbone, group):
    plain = Encoder(Architecture(backbone, (32, 16)))
    if group:
        group_batchnorms(plain, group)
    twin, pixels, passes = copy.deepcopy(plain), torch.from_numpy(synthetic().pixels[:12]), []
    block = twin.backbone.layer2[0].conv1 if backbone == "test_resnet" else twin.backbone.blocks[0].attn
    block.register_forward_pre_hook(lambda *_: passes.append(1))
    plain(pixels).neck.sin().sum().backward()
    with recomputing(twin):
        loss = twin(pixels).neck.sin().sum()
    loss.backward()
    assert len(passes) == 2
    torch.testing.assert_close(twin.state_dict(), plain.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(*([each.grad for each in net.parameters()] for net in (twin, plain)), atol=0, rtol=0)
    assert "forward" not in vars(twin.backbone.layer2[0] if backbone == "test_resnet" else twin.backbone.blocks[0])


@pytest.mark.slow
def test_a_run_that_recomputes_ends_with_the_same_bytes(params, tmp_path, monkeypatch):
    run = params(method="mmt", source="none")
    usual = model_bytes(run, tmp_path)
    monkeypatch.setattr("clepr.training.engine.MemoryPlan", lambda: plan_memory(workload_of(run), torch.float32, 0))
    assert model_bytes(run, tmp_path) == usual


def workload_of(run):
    return preflight.adaptation(run, *synthetic().extent)
