"""The finished runs that params.yaml lists. Leftover folders are never read."""

from clepr.report.results import Result, read_result
from clepr.settings.schema import Params
from clepr.stages import paths


def listed_results(params: Params) -> list[Result]:
    """The main experiment comes first."""
    return [read_result(paths.MAIN), *(read_result(paths.STUDY / name) for name in params.study)]
