"""Tiny generated copies of the benchmarks, as each unpacks."""

from itertools import count, product

import numpy as np
from PIL import Image

from tests.helpers import SIZE, blobs

SEEDS = count()
SPLITS = ((range(1, 9), range(3)), (range(9, 13), range(1)), (range(9, 13), range(1, 3)))


def write_shot(path, who):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = blobs(np.random.default_rng(100 * who), 1)[0] + np.random.default_rng(next(SEEDS)).normal(0, 8, (*SIZE, 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def named(root, folders, cameras=(1, 2), name="{0:04d}_c{1}s1_{2:06d}_00.jpg"):
    for folder, (people, shots) in zip(folders, SPLITS, strict=False):
        for who, camera, shot in product(people, cameras, shots):
            write_shot(root / folder / name.format(who, camera, shot), who)
    return root


def market(root, **options):
    return named(root, ("bounding_box_train", "query", "bounding_box_test"), **options)


def veri(root):
    return named(root, ("image_train", "image_query", "image_test"), (2, 20), "{0:04d}_c{1:03d}_{2:08d}_0.jpg")


def vehiclex(root):
    return named(root, ("image_train",), (6, 36), "{0:05d}_c{1:03d}_{2}.jpg")


def msmt17(root, folders=("train", "test")):
    for name, folder, people, shots in (
        ("train", folders[0], range(8), range(2)),
        ("val", folders[0], range(8), range(2, 3)),
        ("query", folders[1], range(4), range(1)),
        ("gallery", folders[1], range(4), range(1, 3)),
    ):
        lines = []
        for who, camera, shot in product(people, (1, 15), shots):
            path = f"{who:04d}/{who:04d}_{shot:03d}_{camera:02d}_0303morning_0015_0.jpg"
            write_shot(root / folder / path, who)
            lines.append(f"{path} {who}\r\n")
        (root / f"list_{name}.txt").write_text("".join(lines), "utf-8-sig", newline="")
    return root


def vehicleid(root):
    (root / "train_test_split").mkdir(parents=True)
    for name, people in (("train_list", range(8)), ("test_list_800", range(8, 12))):
        names = {f"{6 * who + shot:07d}": who for who in people for shot in range(6)}
        for image, who in names.items():
            write_shot(root / "image" / f"{image}.jpg", who)
        (root / "train_test_split" / f"{name}.txt").write_text("".join(f"{k} {v}\n" for k, v in names.items()))
    return root


BENCHMARKS = {
    "Market1501": lambda root: market(root / "Market-1501-v15.09.15"),
    "DukeMTMC": lambda root: market(root / "DukeMTMC-reID", name="{0:04d}_c{1}_f{2:07d}.jpg"),
    "CUHK03": lambda root: market(root / "cuhk03-np" / "labeled", name="{0:04d}_c{1}_{2}.png"),
    "PersonX": lambda root: market(root / "PersonX", cameras=(3, 12)),
    "MSMT17": lambda root: msmt17(root / "MSMT17_V1"),
    "VeRi776": lambda root: veri(root / "VeRi"),
    "VehicleID": lambda root: vehicleid(root / "VehicleID_V1.0"),
    "VehicleX": lambda root: vehiclex(root / "AIC20_ReID_Simulation"),
}
