"""`model.embed` on arrays and tensors, and `model.get_features`."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import clepr
from clepr.common.hardware import fast_dtype
from clepr.models.encoder import Architecture, Encoder
from clepr.models.inference import Embedder
from clepr.models.packed import pack_convolutions
from tests.helpers import ROOT, blobs

FRAME = blobs(np.random.default_rng(0), 6, (60, 40)).astype(np.uint8).reshape(2, 3, 60, 40, 3)
FRAME = FRAME.transpose(0, 2, 1, 3, 4).reshape(120, 120, 3)
BATCH = blobs(np.random.default_rng(1), 3, (48, 20)).astype(np.uint8)


@pytest.fixture(scope="module")
def model():
    return clepr.load(ROOT / "tests/stored/model-2.safetensors")


def of_crops(model, boxes):
    picture = Image.fromarray(FRAME[..., ::-1])
    return model.embed([picture.crop(box) for box in boxes])


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_arrays_and_tensors_embed_as_their_pictures(model, convert, order):
    expected, batch = model.embed(map(Image.fromarray, BATCH)), convert(BATCH.transpose(order))
    for given in (batch, list(batch), iter(batch)):
        np.testing.assert_array_equal(model.embed(given), expected)
    np.testing.assert_allclose(model.embed(batch[1]), expected[1:2], atol=1e-4)
    assert model.embed(batch[:0]).shape == (0, model.dimensions)


def test_grey_and_transparent_arrays_embed_as_their_pictures(model):
    grey, clear = (Image.fromarray(BATCH[0]).convert(mode) for mode in ("L", "RGBA"))
    arrays = [np.asarray(grey), np.asarray(grey)[..., None], torch.tensor(np.asarray(grey))[None], np.asarray(clear)]
    np.testing.assert_array_equal(model.embed(arrays), model.embed([grey, grey, grey, clear]))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (BATCH / 255, "RGB uint8, not float64"),
        (torch.rand(3, 8, 4, dtype=torch.bfloat16, requires_grad=True), "RGB uint8, not torch.bfloat16"),
        (BATCH[0, ..., :2], r"not \(48, 20, 2\)"),
        (BATCH[None], r"not \(3, 48, 20, 3\)"),
        (BATCH[0, :0], "no width or no height"),
        (None, "not NoneType"),
        ([None], "image 0"),
    ],
)
def test_other_arrays_get_a_short_message(model, given, message):
    with pytest.raises(clepr.InputError, match=message) as caught:
        model.embed(given)
    assert len(str(caught.value).splitlines()) <= 2


def test_boxes_of_a_bgr_frame_embed_as_their_rgb_crops(model, monkeypatch):
    monkeypatch.setattr(model._embedder, "batch_size", 2)
    boxes = [(0, 0, 40, 60), (35, 50, 45, 70), (10, 5, 119, 115)]
    expected, with_scores = of_crops(model, boxes), np.c_[np.array(boxes) - 0.4, np.ones((3, 2))]
    for given in (boxes, np.float32(boxes), torch.tensor(boxes), with_scores):
        np.testing.assert_array_equal(model.get_features(given, FRAME), expected)
    assert model.get_features(boxes[0], FRAME).shape == (1, model.dimensions)


def test_boxes_are_clipped_and_an_empty_one_gets_zeros(model):
    empty = [(5, 5, 5, 50), (50, 50, 10, 10), (130, 0, 160, 50), (-40, -40, -5, -5), (np.nan, 0, 10, 10)]
    clipped = {(-20, -9, 30, 50): (0, 0, 30, 50), (90, 70, 1e12, 130): (90, 70, 120, 120)}
    clipped |= {(119.8, 10, 125, 50): (119, 10, 120, 50), (7.1, 7.1, 7.2, 7.2): (7, 7, 8, 8)}
    features = model.get_features([*empty, *clipped, empty[0]], FRAME)
    assert not features[[0, 1, 2, 3, 4, -1]].any()
    np.testing.assert_array_equal(features[5:-1], of_crops(model, clipped.values()))
    for nothing in ([], np.empty((0, 4)), empty):
        features = model.get_features(nothing, FRAME)
        assert (features.shape, features.dtype) == ((len(nothing), model.dimensions), np.float32)


@pytest.mark.parametrize(
    ("boxes", "frame", "message"),
    [
        ([(0, 0, 9, 9)], None, "BGR uint8"),
        ([(0, 0, 9, 9)], FRAME / 255, "BGR uint8"),
        ([(0, 0, 9, 9)], FRAME[..., 0], "BGR uint8"),
        ([(20, 20, 9, 9, 0.5)], FRAME, "upright"),
        ([(0, 0, 9, 9), (0, 0)], FRAME, "row of numbers"),
    ],
)
def test_other_boxes_and_frames_are_refused(model, boxes, frame, message):
    with pytest.raises(clepr.InputError, match=message):
        model.get_features(boxes, frame)


@pytest.mark.parametrize("dtype", dict.fromkeys([torch.float32, fast_dtype(torch.device("cpu"))]))
@pytest.mark.parametrize("backbone", ["test_resnet", "test_efficientnet", "test_convnext", "test_vit"])
def test_packed_convolutions_give_the_same_at_any_batch_size(backbone, dtype):
    torch.manual_seed(0)
    encoder, pixels = Encoder(Architecture(backbone, (64, 32))), torch.randint(256, (5, 64, 32, 3), dtype=torch.uint8)
    usual, packed = (Embedder(encoder, torch.device("cpu"), dtype) for _ in range(2))
    pack_convolutions(packed.encoder)
    tolerance = 1e-5 if dtype == torch.float32 else 5e-3
    for count in (1, 5):
        torch.testing.assert_close(packed(pixels[:count]), usual(pixels[:count]), atol=tolerance, rtol=0)


def test_a_model_at_work_can_be_sent_to_another_process(model):
    expected = model.embed(BATCH)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).embed(BATCH), expected)
