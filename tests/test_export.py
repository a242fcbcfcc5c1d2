"""Each file is fed as its runtime would feed it. OpenCV and ONNX Runtime are the real ones."""

import re
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import yaml
from PIL import Image

from clepr import load
from clepr.export.inputs import bicubic_weights
from clepr.export.int8 import agreement, draw_sample
from clepr.export.runtimes import Runtime
from clepr.export.write import export_onnx
from clepr.models.encoder import Architecture, Encoder
from clepr.models.model_file import read_model, save_model
from tests.helpers import ROOT, SIZE, blobs, clepr, refusal, synthetic, write_image

STORED = ROOT / "tests" / "stored"
MODEL = STORED / "model-2.safetensors"
CROPS = blobs(np.random.default_rng(0), 3).astype(np.uint8)  # of the model's size, which no runtime then resizes
PLANES = CROPS.transpose(0, 3, 1, 2).astype(np.float32)
MEAN, DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]


def run(feed):
    (embeddings,) = onnxruntime.InferenceSession("m.onnx").run(None, {"images": feed})
    return embeddings


def lowest_cosine(found, images=CROPS, model=MODEL):
    return (found * load(model).embed(images)).sum(1).min()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "feed"),
    [("boxmot", (PLANES / 255 - MEAN) / DEVIATION), ("ultralytics", PLANES / 255), ("openvino", PLANES)],
)
def test_a_file_takes_its_runtimes_scaling_and_says_its_size(runtime, feed):
    clepr("export", MODEL, "--out", "m.onnx", "--for", runtime)
    assert lowest_cosine(run(feed)) > 0.9999
    assert onnxruntime.InferenceSession("m.onnx").get_inputs()[0].shape == ["batch", 3, *SIZE]
    assert onnx.load("m.onnx").ir_version == 8
    onnx.checker.check_model("m.onnx", full_check=True)


@pytest.mark.slow
@pytest.mark.parametrize("model", [MODEL, STORED / "model-4.safetensors"], ids=["plain", "enlarging"])
def test_opencv_runs_its_file_on_batches_of_any_size(model):
    clepr("export", model, "--out", "m.onnx", "--for", "opencv")
    net = cv2.dnn.readNetFromONNX("m.onnx")
    for count in (1, 3):
        net.setInput(cv2.dnn.blobFromImages(list(CROPS[:count, ..., ::-1]), size=SIZE[::-1], swapRB=True))
        assert lowest_cosine(net.forward(), CROPS[:count], model) > 0.9999
    nodes = onnx.load("m.onnx").graph.node  # OpenCV 5 copes with these, and 4 does not
    assert not {"Shape", "Expand"} & {node.op_type for node in nodes}
    assert all(each.i for node in nodes for each in node.attribute if each.name == "keepdims")


@pytest.mark.slow
def test_deepstreams_settings_describe_its_file():
    Path("m.yml").write_text("ReID: mine")
    assert "clepr did not write" in refusal("export", MODEL, "--out", "m.onnx", "--for", "deepstream")
    assert [path.read_text() for path in Path().iterdir()] == ["ReID: mine"]
    Path("m.yml").unlink()
    clepr("export", MODEL, "--out", "m.onnx", "--for", "deepstream")
    config = yaml.safe_load(Path("m.yml").read_text())["ReID"]
    found = run((PLANES - np.float32(config["offsets"])[:, None, None]) * config["netScaleFactor"])
    assert lowest_cosine(found) > 0.9999
    assert (config["inferDims"], config["reidFeatureSize"]) == ([3, *SIZE], found.shape[1])
    assert Path(config["onnxFile"]) == Path("m.onnx").absolute()


@pytest.mark.slow
def test_the_default_file_of_the_oldest_format_resizes_any_image_without_onnxs_resize():
    oldest = STORED / "model-1.safetensors"
    clepr("export", oldest, "--out", "m.onnx")
    assert "Resize" not in {node.op_type for node in onnx.load("m.onnx").graph.node}  # OpenVINO's differs
    for shape in ((1, 1), (9, 40), SIZE, (301, 77)):
        images = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
        assert lowest_cosine(run(images), images, oldest) > 0.999


@pytest.mark.parametrize(("old", "new"), [(1, 8), (5, 16), (16, 16), (37, 16), (500, 7)])
def test_the_resizing_matrix_is_pillows_filter(old, new):
    expected = Image.fromarray(np.eye(old, dtype=np.float32)).resize((new, old), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(bicubic_weights(old, new), np.asarray(expected), atol=1e-6)


@pytest.mark.slow
def test_int8_runs_its_convolutions_in_8_bits_and_says_how_the_rankings_agree(model_path):
    pixels = synthetic().split("train").pixels
    Path("crops").mkdir()
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(f"crops/{number}.png")
    Path("crops/broken.png").write_text("?")
    printed = clepr("export", model_path, "--out", "m.onnx", "--for", "ultralytics", "--int8", "crops")
    found, expected = run(pixels.transpose(0, 3, 1, 2) / np.float32(255)), load(model_path).embed(pixels)
    cosine = (found * expected).sum(1).mean()
    assert 0.9 < cosine < 0.9999
    assert float(re.search(r"On 30 images .* embeddings is (\S+)\.", printed)[1]) == pytest.approx(cosine, abs=0.02)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "as-run.onnx"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession("m.onnx", options)
    assert {node.op_type for node in onnx.load("as-run.onnx").graph.node if "Conv" in node.op_type} == {"QLinearConv"}
    assert onnx.load("m.onnx").ir_version == 8


@pytest.mark.slow
def test_a_transformer_gets_warnings_of_opencv_and_of_int8(logged):
    save_model(Path("vit.safetensors"), Encoder(Architecture("test_vit", SIZE)), {})
    paths = [str(write_image(Path(f"{seed}.png"), seed)) for seed in range(16)]
    export_onnx(read_model(Path("vit.safetensors")), Path("m.onnx"), Runtime.opencv, paths)
    assert "A ResNet is safe" in logged.text
    assert "gain little" in logged.text


def test_int8_is_judged_on_other_images_than_it_was_calibrated_on():
    paths = [str(write_image(Path(f"{seed}.png"), seed)) for seed in range(20)]
    sample = draw_sample(paths, SIZE)
    assert len({image.tobytes() for image in (*sample.calibrated, *sample.compared)}) == 20


def test_agreement_counts_the_matches_that_stay():
    def on_a_circle(*angles):
        return np.stack([np.cos(angles), np.sin(angles)], 1)

    # The last point moves to the other end. It loses its first match, and takes the place of the first point's.
    found = agreement(on_a_circle(0, 0.2, 0.3, 0.7), on_a_circle(0, 0.2, 0.3, -0.1))
    assert (found.same_first, found.neighbours, found.same_neighbours) == (2 / 4, 2, 6 / 8)
    assert found.cosine == pytest.approx((3 + np.cos(0.8)) / 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out m.onnx --int8 gone", "does not exist"),
        ("--out m.onnx --int8 crops", "16 readable crops or more, and got 1"),
        ("--out crops/m.onnx --int8 crops", "never writes there"),
        ("--out m.onnx --int8 crops --for deepstream", "does not go with"),
    ],
)
def test_bad_options_are_refused_before_the_export(options, message, monkeypatch):
    monkeypatch.setattr("clepr.export.write.trace", None)
    write_image(Path("crops/a.png"))
    assert message in refusal("export", MODEL, *options.split())
    assert not list(Path().rglob("*.onnx"))
