"""Where the stages meet. dvc.yaml names the same paths."""

from pathlib import Path

from clepr.data.prepared import Prepared, open_prepared
from clepr.settings.schema import Params

PARAMS = Path("params.yaml")
PIPELINE = Path("dvc.yaml")
LOCK = Path("dvc.lock")
CHECKED = Path("data/checked")
PREPARED = Path("data/prepared")
PRETRAINED = Path("data/pretrained/main")
STUDY_PRETRAINED = Path("data/pretrained/study")
MAIN = Path("data/runs/main")
BEFORE = Path("data/runs/before")
STUDY = Path("data/runs/study")
CURVES = MAIN / "training" / "curves.csv"
RECORD = MAIN / "training" / "run.json"
GROUPS = MAIN / "groups.csv"
PLOTTED_CURVES = Path("plots/curves.csv")
PLOTTED_LOSSES = Path("metrics/losses")
SCORES = Path("metrics/scores.json")
STUDY_SCORES = Path("metrics/study")
TABLES = Path("metrics/tables")
FIGURES = Path("plots/figures")
TSNE = Path("plots/tsne")
PRIVATE = Path("plots/private")
GROUP_PAGES = Path("plots/groups")
REPORT = Path("plots/report.html")


def sets_of(run: Params) -> tuple[Prepared, Prepared]:
    return open_prepared(PREPARED / run.source), open_prepared(PREPARED / run.target)
