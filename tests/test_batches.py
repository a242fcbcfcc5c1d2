import numpy as np
import pytest
import torch
from torch.nn import functional as F

from clepr.data.augment import ERASED, augment, draw
from clepr.data.sampler import Sampler
from clepr.settings.methods import Training

SIZE = (24, 12)


@pytest.mark.parametrize("seed", range(30))
def test_batches_are_full_and_hold_no_label_twice(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(-1, rng.integers(2, 60), rng.integers(10, 200))
    cameras = rng.integers(0, rng.integers(1, 4), len(labels))
    sampler = Sampler(labels, cameras, 64, 4, 16, seed)
    sizes = np.bincount(labels[labels >= 0])
    capacity = 4 * (sizes > 1).sum() + (sizes == 1).sum()
    for _ in range(20):
        rows = sampler.draw()
        assert len(rows) == (capacity if capacity < 16 else min(64, capacity // 16 * 16))
        runs = np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1)
        assert len(runs) == len(set(labels[rows]) - {-1})
        for first, *others in runs[:-1]:
            assert len(others) == (3 if sizes[labels[first]] > 1 else 0)
            assert first not in others
            if len(set(cameras[labels == labels[first]])) > 1:
                assert cameras[first] not in cameras[others]


def augmented(settings, count=64):
    rng = np.random.default_rng(0)
    pixels = torch.from_numpy(rng.integers(1, 256, (count, *SIZE, 3), np.uint8))
    draws = torch.from_numpy(draw(rng, count, SIZE, settings))
    return pixels, draws, augment(pixels, draws, settings)


@pytest.mark.parametrize("edge", [False, True])
def test_flip_pad_and_crop_equal_the_plain_steps(edge):
    pixels, draws, images = augmented(Training(pad=3, pad_with_edge=edge, erase=0))
    for source, (flip, down, right), image in zip(pixels, draws[:, :3].long(), images, strict=True):
        planes = (source.flip(1) if flip else source).permute(2, 0, 1).float()
        padded = F.pad(planes, [3] * 4, "replicate" if edge else "constant")
        assert torch.equal(image.permute(2, 0, 1), padded[:, 3 + down : 27 + down, 3 + right : 15 + right])
    assert len(draws[:, :3].unique(dim=0)) > 30


def test_patches_have_their_chance_and_area():
    _, _, images = augmented(Training(pad=0, erase=0.5), 1000)
    erased = (images == torch.tensor(ERASED)).all(-1).float().mean((1, 2))
    _, _, images = augmented(Training(pad=0, erase=0, grey_patch=0.4), 1000)
    grey = (images.diff(dim=-1) == 0).all(-1).float().mean((1, 2))
    for areas, chance in ((erased, 0.5), (grey, 0.4)):
        assert (areas > 0.01).float().mean() == pytest.approx(chance, abs=0.05)
        assert 0.35 < areas.max() < 0.47
