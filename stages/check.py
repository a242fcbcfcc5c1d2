import os

from clepr.common.errors import within
from clepr.common.files import write_text
from clepr.common.progress import log
from clepr.methods.registry import check_methods
from clepr.project.idle_settings import check_changes, earlier_params
from clepr.project.params_text import method_text
from clepr.project.stamps import stage_addresses, stamp_stage
from clepr.settings.params import read_params
from clepr.settings.schema import Params
from clepr.stages import paths
from clepr.stages.start import is_stamped, run_stage, stage_params


def check() -> None:
    """Check every method's settings before any work, and give a new method its block in params.yaml."""
    params = stage_params()
    with within(str(paths.PARAMS)):
        check_methods(params)
    if baseline := os.environ.get("DVC_EXP_BASELINE_REV"):
        check_changes(params, list(earlier_params(baseline)), paths.PREPARED)
    used = {params.method, *(run["method"] for run in params.study.values())}
    if new := sorted(used - params.method_blocks.keys()):
        _add_blocks(params, new)
    write_text(paths.CHECKED, "Every other stage comes after this file, and so after the check of params.yaml.\n")


def _add_blocks(params: Params, methods: list[str]) -> None:
    blocks = "".join(method_text(params, name) for name in methods)
    write_text(paths.PARAMS, paths.PARAMS.read_text("utf-8").rstrip("\n") + "\n" + blocks)
    log.info(f"Added the settings of {' and '.join(methods)} to {paths.PARAMS}.")
    if is_stamped():
        params = read_params(paths.PARAMS)
        for address in stage_addresses(params):
            stamp_stage(address, params)


if __name__ == "__main__":
    run_stage(check)
