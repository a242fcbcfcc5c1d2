from clepr.common.errors import InputError, suggestion
from clepr.common.files import write_text
from clepr.data import preparing
from clepr.data.find import find_set
from clepr.settings.schema import NO_SOURCE
from clepr.stages import paths
from clepr.stages.sets import stamp_set
from clepr.stages.start import is_stamped, run_stage, stage_params


def prepare(name: str) -> None:
    """Check a data set, and write its manifest and its decoded images."""
    params = stage_params()
    if name == NO_SOURCE:
        preparing.prepare_empty(params.size, paths.PREPARED / name)
        write_text(paths.STUDY / ".keep", "Later stages depend on this folder, even with an empty study.\n")
        return
    if not (data_set := params.all_sets.get(name)):
        raise InputError(f"There is no set `{name}`. {suggestion(name, params.all_sets)}")
    found = find_set(data_set)
    if is_stamped():
        stamp_set(name, data_set, found)
    preparing.prepare(found, data_set.kind, params.size, paths.PREPARED / name)


if __name__ == "__main__":
    run_stage(prepare)
