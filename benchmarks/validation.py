"""Camera Contrast's ablations, its scores on other shapes of data, and the six methods.

All are scored on identities that are held out of two sets' training splits.
`python -m benchmarks.validation init MARKET CUHK FOLDER` writes a project. After `dvc repro 2>&1 | tee log` in it,
`python -m benchmarks.validation plot FOLDER/log FILE.png` draws mAP against time.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from benchmarks import shapes
from clepr.data.find import find_set
from clepr.data.listing import COLUMNS
from clepr.methods.registry import title_of
from clepr.project.create import check_folder, create_project
from clepr.project.study import with_study
from clepr.report.curves import line_style
from clepr.report.style import panels, save_figure
from clepr.settings.presets import preset_params
from clepr.settings.schema import DataSet

TEACHING = ("clepr", "p2lr", "mmt")
ADAPTING = (*TEACHING, "spcl", "cluster_contrast", "camera_contrast")
HELD_OUT, MARKET_IDENTITIES, CUHK_IDENTITIES = 150, 180, 320
VISITED_IDENTITIES, ONE_CROP_IDENTITIES = 360, 600  # so that these sets too have about 3,000 training images
SCHEDULE = {"epochs": 5, "steps": 32, "pad": 4}
ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "no_texture": ("market", {"texture_share": 0}),
    "no_whitening": ("market", {"whitening": 0}),
    "no_proxies": ("market", {"proxy_weight": 0}),
    "cuhk": ("cuhk", {}),
    "cuhk_no_linking": ("cuhk", {"first_linked": 0, "last_linked": 0}),
    "visitors_no_linking": ("visitors", {"first_linked": 0, "last_linked": 0, "drop_one_camera": False}),
    **{name: (name, {}) for name in ("unknown", "times", "shuffled_times", "tracks", "visitors", "one_crop", "frames")},
}
EPOCH_LINE = re.compile(rf"({'|'.join(ADAPTING)}) \d+/\d+: .*mAP ([\d.]+) \[\d+:(\d+):(\d+),")

app = typer.Typer(help=__doc__)


def held_out(root: Path, trained: int) -> pd.DataFrame:
    found = find_set(DataSet(path=str(root)))
    rows = found.training_rows.sort_values("path")
    identities = np.random.default_rng(0).permutation(sorted(set(rows.identity), key=int))
    rows = rows[rows.identity.isin(identities[: HELD_OUT + trained])]
    test_split = np.where(rows.groupby(["identity", "camera"]).cumcount() % 3 == 1, "query", "gallery")
    split = np.where(rows.identity.isin(identities[:HELD_OUT]), test_split, "train")
    return rows.assign(path=[str(found.root.resolve() / path) for path in rows.path], split=split)


@app.command()
def init(market: Path, cuhk: Path, folder: Path, weights: str | None = None) -> None:
    check_folder(folder)
    timed = held_out(market, MARKET_IDENTITIES)
    stills = timed.assign(time="")
    tables = {
        "market": stills,
        "cuhk": held_out(cuhk, CUHK_IDENTITIES),
        "unknown": stills.assign(camera=stills.camera.mask(stills.split == "train", "one")),
        "times": timed,
        "shuffled_times": timed.assign(time=np.random.default_rng(0).permutation(timed.time)),
        "tracks": shapes.with_simulated_tracks(timed).assign(time=""),
        "visitors": shapes.with_visitors(held_out(market, VISITED_IDENTITIES)).assign(time=""),
        "one_crop": shapes.one_crop_a_pass(held_out(market, ONE_CROP_IDENTITIES)).assign(time=""),
        "frames": shapes.as_frames(stills, folder.resolve() / "data" / "frames"),
    }
    values = {
        "method": "source_only",
        "target": "market",
        "csv_sets": {name: {"path": f"{name}.csv"} for name in tables},
        "size": {"person": [96, 48]},
        "network": {"weights": weights},
        "curve_images": None,
        "pretrain": SCHEDULE | {"decay_epochs": [4]},
    }
    params = preset_params("cpu").overlay(values).overlay(dict.fromkeys(ADAPTING, SCHEDULE))
    teaching = {"clusters": 170, "teacher_momentum": 0.95}
    params = params.overlay(dict.fromkeys(TEACHING, teaching)).overlay({"clepr": {"p0": 0.3}})
    runs: dict[str, dict[str, Any]] = {
        method: {"method": method, "source": "cuhk" if method in TEACHING else "none", "target": "market"}
        for method in ADAPTING
    }
    for name, (target, changes) in ABLATIONS.items():
        runs[name] = runs["camera_contrast"] | {
            "target": target,
            "camera_contrast": changes | {"score_every": SCHEDULE["epochs"]},
        }
    create_project(folder, with_study(params, runs))
    shapes.write_frames(tables["frames"])
    for name, table in tables.items():
        table[COLUMNS].to_csv(folder / f"{name}.csv", index=False)


@app.command()
def plot(log: Path, out: Path) -> None:
    """Of the study runs that are named after a method."""
    figure, ((axes,),) = panels(1, 1, 6.4, 3.6)
    stages = dict(re.findall(r"stage 'study@(\w+)'(.*?)(?=Running stage|\Z)", log.read_text("utf-8"), re.DOTALL))
    for method in ADAPTING:
        scores, minutes, seconds = np.array([line[1:] for line in EPOCH_LINE.findall(stages[method])], float).T
        axes.plot(60 * minutes + seconds, scores, label=title_of(method), **line_style(method))
    axes.set(xlabel="Seconds of adaptation", ylabel="mAP on the held-out identities", xlim=0, ylim=0)
    axes.grid()
    figure.legend(loc="outside right upper")
    save_figure(figure, out)


if __name__ == "__main__":
    app()
