from dataclasses import replace

import numpy as np
import pytest

from clepr.data.sightings import Sightings
from clepr.training.held_out import held_out, some_passes
from tests.helpers import curves_of, model_bytes, synthetic


@pytest.mark.parametrize(("passes", "taken"), [(99, 0), (100, 10), (1000, 100), (5000, 256)])
def test_a_tenth_of_the_tracks_is_held_out_whole(passes, taken):
    tracks = np.tile(np.arange(passes), 3)
    is_held = some_passes(replace(Sightings.of_cameras(tracks % 2), tracks=tracks), seed=0)
    assert (is_held.sum(), len(set(tracks[is_held]))) == (3 * taken, taken)


@pytest.mark.parametrize(
    ("method", "tested", "count"),
    [("camera_contrast", 4, 12), ("spcl", 4, 0), ("clepr", 4, 0), ("spcl", 0, 12), ("source_only", 0, 0)],
)
def test_the_papers_methods_train_on_every_image_of_a_set_with_a_test_split(method, tested, count, params):
    assert held_out(params(method=method), synthetic(20, tested=tested)).sum() == count


def test_training_never_sees_the_held_out_images(params, tmp_path):
    run, target = params(method="cluster_contrast", source="none"), synthetic(20, tested=0)
    is_held = held_out(run, target)

    def model_with_inverted(rows):
        pixels = target.pixels.copy()
        pixels[rows] = 255 - pixels[rows]
        return model_bytes(run, tmp_path, replace(target, pixels=pixels))

    model = model_bytes(run, tmp_path, target)
    assert curves_of(tmp_path / "run").precision.iloc[0] > 0.8  # the true labels still lie beside their images
    assert model_with_inverted(is_held) == model != model_with_inverted(np.flatnonzero(~is_held)[:1])
