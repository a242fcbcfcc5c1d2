import shutil
from pathlib import Path

import yaml

from clepr.common.progress import log
from clepr.methods.files import check_method_names
from clepr.project.pipeline import READS
from clepr.project.stamps import stage_addresses, stamp_stage
from clepr.settings.params import YAML_LOADER
from clepr.settings.schema import Params
from clepr.stages import paths
from clepr.stages.sets import stamp_set
from clepr.stages.start import run_stage, stage_params


def survey() -> None:
    """Stamp what each stage depends on. It runs every time, so it must be quick, and never imports torch."""
    params = stage_params()
    check_method_names(params)
    for address in stage_addresses(params):
        stamp_stage(address, params)
    for name, data_set in params.all_sets.items():
        stamp_set(name, data_set)
    for path in _leftovers(params):
        log.info(f"Removing {path}, which params.yaml no longer lists. DVC's cache keeps its models.")
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        if path.parent.parent == paths.STUDY and not any(path.parent.iterdir()):
            path.parent.rmdir()


def _leftovers(params: Params) -> list[Path]:
    """What dvc.lock lists as outputs of sets and runs that are gone. Nothing else is ours to remove."""
    lock = yaml.load(paths.LOCK.read_bytes(), YAML_LOADER) if paths.LOCK.exists() else {}
    listed = stage_addresses(params)
    gone, kept = set[Path](), set[Path]()
    for address, stage in (lock or {}).get("stages", {}).items():
        is_gone = address.partition("@")[0] in READS and address not in listed
        (gone if is_gone else kept).update(Path(out["path"]) for out in stage.get("outs", []))
    outputs = sorted(gone - kept)
    homes = (paths.PREPARED, paths.STUDY_PRETRAINED, paths.STUDY, paths.STUDY_SCORES)
    return [
        path for path in outputs if path.exists() and any(home.resolve() in path.resolve().parents for home in homes)
    ]


if __name__ == "__main__":
    run_stage(survey)
