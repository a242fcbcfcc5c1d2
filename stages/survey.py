import shutil
from pathlib import Path

from clepr.common.progress import log
from clepr.methods.files import check_method_names
from clepr.project.stamps import stage_addresses, stamp_stage
from clepr.settings.schema import NO_SOURCE, Params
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
            path.unlink()


def _leftovers(params: Params) -> list[Path]:
    """Outputs of stages that are gone. Only what a stage wrote has these files in it."""
    listed = [
        (paths.STUDY, "*/model.safetensors", params.study),
        (paths.STUDY_PRETRAINED, "*/network1.safetensors", params.study_sources),
        (paths.PREPARED, "*/manifest.csv", [*params.all_sets, NO_SOURCE]),
    ]
    folders = [file.parent for home, mark, names in listed for file in home.glob(mark) if file.parent.name not in names]
    return folders + [file for file in paths.STUDY_SCORES.glob("*.json") if file.stem not in params.study]


if __name__ == "__main__":
    run_stage(survey)
