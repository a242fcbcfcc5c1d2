from clepr.common.command import run_stage
from clepr.common.errors import InputError, suggestion
from clepr.common.files import write_text
from clepr.data import prepared
from clepr.settings.params import read_params
from clepr.settings.schema import NO_SOURCE
from clepr.stages import paths


def prepare(name: str) -> None:
    """Check a data set, and write its manifest and its decoded images."""
    params = read_params(paths.PARAMS)
    if name == NO_SOURCE:
        prepared.prepare_empty(params.size, paths.PREPARED / name)
        write_text(paths.STUDY / ".keep", "Later stages depend on this folder, even with an empty study.\n")
    elif name in params.all_sets:
        prepared.prepare(params.all_sets[name], params.size, paths.PREPARED / name)
    else:
        raise InputError(f"There is no set `{name}`. {suggestion(name, params.all_sets)}")


if __name__ == "__main__":
    run_stage(prepare)
