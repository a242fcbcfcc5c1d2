"""dvc.yaml: which settings each stage reads, and the template that it is written from."""

import hashlib
from pathlib import Path

from clepr.settings.params import NUMERICS
from clepr.settings.schema import Params

TEMPLATE = Path(__file__).with_name("dvc.yaml.jinja")
DEMO = Path("data/demo")
EVERYTHING = ["*"]
TRAINING = ["network", "pretrain", "curve_images", *NUMERICS]
EXTRACTING = ["source", "target", "precision", "deterministic"]
# In DVC's notation, where ${key} is the name after the stage's `@`.
READS = {
    "check": EVERYTHING,
    "generate": ["demo"],
    "prepare": ["size", "sets.${key}"],
    "prepare_csv": ["size", "csv_sets.${key}"],
    "prepare_none": ["size"],
    "pretrain": ["source", "seed", *TRAINING],
    "finetune": ["method", "${method}", "source", "target", "p0", "seed", *TRAINING],
    "extract": EXTRACTING,
    "extract_before": [*EXTRACTING, "network"],
    "evaluate": ["source", "target"],
    "group": [],
    "study_pretrain": TRAINING,
    "study_train": ["study.${key}", "${item.method}", *TRAINING],
    "study": ["study.${key}", "precision", "deterministic"],
    "tables": EVERYTHING,
    "tsne": ["target", "study"],
    "figures": EVERYTHING,
    "report": EVERYTHING,
}


def is_generated(path: str) -> bool:
    return Path(path).is_relative_to(DEMO)


def pipeline_mark() -> str:
    """The first line of a dvc.yaml that this release wrote. Lines that a user adds below it do no harm."""
    digest = hashlib.sha256(f"{TEMPLATE.read_text('utf-8')}{READS}".encode()).hexdigest()[:8]
    return f"# clepr's pipeline {digest}. `clepr upgrade` writes this file anew."


def pipeline_text(params: Params) -> str:
    import jinja2

    template = jinja2.Template(TEMPLATE.read_text("utf-8"), trim_blocks=True, keep_trailing_newline=True)
    has_demo = any(is_generated(entry.path) for entry in params.sets.values())
    return template.render(mark=pipeline_mark(), reads=READS, everything=EVERYTHING, has_demo=has_demo)
