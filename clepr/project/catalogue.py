"""The papers' tables as data: which settings each row stands for, and what was published for it."""

import csv
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from clepr.data.benchmarks import BENCHMARKS
from clepr.methods.files import built_in_names
from clepr.methods.registry import title_of

SCORES = ("mAP", "rank1", "rank5", "rank10")
VEHICLES = [name for name, benchmark in BENCHMARKS.items() if benchmark.kind == "vehicle"]


@dataclass(frozen=True)
class Variant:
    label: str
    method: str
    overrides: dict[str, dict[str, Any]] = field(default_factory=dict)
    needs_source: bool = False
    is_oracle: bool = False  # its source is the target


@dataclass(frozen=True)
class Published:
    table: str
    label: str
    variant: Variant | None  # None: a method that clepr does not have
    source: str
    target: str
    scores: dict[str, float]
    note: str


@dataclass(frozen=True)
class TableSpec:
    name: str
    title: str
    variants: list[Variant] = field(default_factory=list)  # rows for tasks other than the paper's
    fewest_runs: int = 1  # of those rows, for such a task to be shown
    on_source: bool = False


def plain(method: str) -> Variant:
    return Variant(title_of(method), method)


def _sweep(method: str, key: str, values: list[Any], needs_source: bool = False) -> list[Variant]:
    return [Variant(f"{key} = {value}", method, {method: {key: value}}, needs_source) for value in values]


def _spcl(label: str, needs_source: bool = False, **values: Any) -> Variant:
    return Variant(label, "spcl", {"spcl": values}, needs_source)


P0 = _sweep("clepr", "p0", [0.1, 0.3, 0.5, 0.7])
CONTRASTS = _sweep("clepr", "contrast", ["l1", "l2", "l3", "full"])
IBN = Variant("SpCL, IBN-ResNet", "spcl", {"network": {"ibn": True}})
NO_SELF_PACING: dict[str, Any] = {"independence": False, "compactness": False}
SPCL_ABLATIONS = [
    plain("spcl"),
    _spcl("without source classes", True, source_classes=False),
    _spcl("without target clusters", target_clusters=False),
    _spcl("without unclustered images", unclustered=False),
    _spcl("learnt source weights", True, source_prototypes="learnt"),
    _spcl("without independence", independence=False),
    _spcl("without compactness", compactness=False),
    _spcl("without both criteria", **NO_SELF_PACING),
]
CLUSTERINGS = [
    Variant("DBSCAN, self-paced", "spcl"),
    _spcl("agglomerative, self-paced", clustering="agglomerative"),
    _spcl("agglomerative", clustering="agglomerative", **NO_SELF_PACING),
    _spcl("HDBSCAN", clustering="hdbscan"),
]
BOUNDS = [plain("source_only"), plain("spcl"), Variant("Oracle: the target's labels", "source_only", is_oracle=True)]
MOMENTA = [0.0, 0.2, 0.4, 0.6, 0.8]
TABLES = [
    TableSpec("clepr_1_p0", "CLEPR, Table 1: the share kept at first", P0, fewest_runs=2),
    TableSpec("clepr_2_p0", "CLEPR, Table 2: the share kept at first, Market-1501 to DukeMTMC"),
    TableSpec("clepr_4_contrast", "CLEPR, Table 4: the contrast variants", CONTRASTS, fewest_runs=2),
    TableSpec("clepr_5_methods", "CLEPR, Table 5: other methods", list(map(plain, built_in_names()))),
    TableSpec("clepr_6_tasks", "CLEPR, Table 6: six further tasks"),
    TableSpec("spcl_adaptation", "SpCL: adaptation, people", [plain("spcl")]),
    TableSpec("spcl_unsupervised", "SpCL: no source, people", [plain("spcl")]),
    TableSpec("spcl_vehicles", "SpCL: vehicles", [plain("spcl")]),
    TableSpec("spcl_backbones", "SpCL: backbones", [plain("spcl"), IBN], fewest_runs=2),
    TableSpec(
        "spcl_source_domain",
        "SpCL: scores on the source domain",
        list(map(plain, ["source_only", "mmt", "spcl"])),
        on_source=True,
    ),
    TableSpec("spcl_ablations", "SpCL: ablations", SPCL_ABLATIONS, fewest_runs=2),
    TableSpec("spcl_clustering", "SpCL: other clusterings", CLUSTERINGS, fewest_runs=2),
    TableSpec("spcl_bounds", "SpCL: source only and oracle", BOUNDS, fewest_runs=2),
    TableSpec(
        "spcl_temperature",
        "SpCL: temperature",
        _sweep("spcl", "temperature", [0.03, 0.04, 0.05, 0.06, 0.07]),
        fewest_runs=2,
    ),
    TableSpec(
        "spcl_momentum",
        "SpCL: momentum",
        _sweep("spcl", "target_momentum", MOMENTA) + _sweep("spcl", "source_momentum", MOMENTA, needs_source=True),
        fewest_runs=2,
    ),
    TableSpec(
        "spcl_radius_gap",
        "SpCL: radius gap",
        _sweep("spcl", "radius_gap", [0.0, 0.01, 0.02, 0.03, 0.05]),
        fewest_runs=2,
    ),
]


def spcl_table(has_source: bool, is_vehicle: bool) -> str:
    return "spcl_vehicles" if is_vehicle else "spcl_adaptation" if has_source else "spcl_unsupervised"


@cache
def published_rows() -> list[Published]:
    by_setting = {variant.label.replace(" ", ""): variant for variant in (*P0, *CONTRASTS)} | {"backbone=ibn": IBN}
    by_method = {title_of(method): plain(method) for method in built_in_names()} | {"MMT-500": plain("mmt")}
    rows = []
    for row in csv.DictReader(Path(__file__).with_name("published.csv").read_text("utf-8").splitlines()):
        variant = by_setting[row["setting"]] if row["setting"] else by_method.get(row["method"])
        if row["paper"] == "CLEPR":
            tables = [spec.name for spec in TABLES if spec.name.startswith(f"clepr_{row['table']}_")]
        else:
            own = spcl_table(row["source"] != "none", row["target"] in VEHICLES)
            tables = ["spcl_backbones"] if variant is IBN else [own, "spcl_backbones"]
        label = variant.label if variant and row["setting"] else row["method"]
        scores = {name: float(row[name]) for name in SCORES if row[name]}
        rows += [
            Published(table, label, variant, row["source"], row["target"], scores, row["note"]) for table in tables
        ]
    return rows
