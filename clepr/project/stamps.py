"""Stamps: small files that change when a stage's code, settings or input files do.

DVC cannot see an installed library, a path that params.yaml names, or what lies behind a link, and it looks at
dependencies only after a stage has run. So stages depend on stamps, which are taken before.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from clepr.common.code import PACKAGE, code_digest
from clepr.common.files import file_hash
from clepr.methods.files import method_file, method_files
from clepr.project.pipeline import EVERYTHING, READS
from clepr.settings.params import study_run
from clepr.settings.schema import NO_SOURCE, Params

STAMPS = Path("data/inputs")
MODULES = {
    "prepare_csv": "prepare",
    "prepare_none": "prepare",
    "extract_before": "extract",
    "study_pretrain": "pretrain",
    "study_train": "study",
}
WRITES_PATHS = ("extract", "extract_before", "study")  # feature files say where the images are
_weights_hash = cache(file_hash)


def stage_addresses(params: Params) -> list[str]:
    """As DVC names them, such as `pretrain` and `prepare@market`."""
    keys: dict[str, Iterable[str]] = {"prepare": params.sets, "prepare_csv": params.csv_sets}
    keys |= {"study_pretrain": params.study_sources, "study_train": params.study, "study": params.study}
    return [stage for stage in READS if stage not in keys] + [f"{stage}@{key}" for stage in keys for key in keys[stage]]


def stamp_stage(address: str, params: Params) -> None:
    stage, _, key = address.partition("@")
    run, reads = study_run(params, key) if "study.${key}" in READS[stage] else params, READS[stage]
    code = [PACKAGE / "stages" / f"{MODULES.get(stage, stage)}.py"]
    values = params.model_dump(mode="json")
    if reads == EVERYTHING:
        code += method_files().values()
    else:
        if {"${method}", "${item.method}"} & set(reads):
            code.append(method_file(run.method))
        blocks = {"${method}": run.method, "${item.method}": run.method}
        named = [blocks.get(name, name).partition(".") for name in reads]
        values = {block: values[block][key] if dot else values.get(block) for block, dot, _ in named}
    stamp = {"code": code_digest(*code), "settings": _digest([params.preset, values])}
    if "network" in reads and run.network.weights:
        stamp["weights"] = _weights_hash(run.network.weights)
    if stage in WRITES_PATHS:
        used = [name for name in (run.source, run.target) if name != NO_SOURCE]
        stamp["places"] = _digest([os.path.abspath(run.all_sets[name].path) for name in used])
    _write(address, stamp)


def stamp_images(name: str, listing: object, files: Iterable[str]) -> None:
    """By each file's size and times, which is quick. A needless change costs only `prepare`, which reads contents."""
    _write(f"images@{name}", {"listing": _digest(listing), "files": _digest(list(map(_state, files)))})


def _state(file: str) -> tuple[int, ...]:
    try:
        status = os.stat(file)
    except OSError:  # `prepare` names it
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def _write(name: str, stamp: dict[str, str]) -> None:
    # Not atomically, which waits for the disk: a damaged stamp only runs its stage again.
    STAMPS.mkdir(parents=True, exist_ok=True)
    (STAMPS / name).write_text(json.dumps(stamp, indent=2) + "\n")
