"""The finished runs that params.yaml lists. Leftover folders are never read."""

from clepr.report.results import Result, read_result
from clepr.settings.schema import Params
from clepr.stages import paths


def listed_results(params: Params) -> list[Result]:
    """The main experiment comes first."""
    main = read_result("main", paths.MAIN, paths.CURVES)
    return [main, *(read_result(name, paths.STUDY / name, paths.STUDY / name / "curves.csv") for name in params.study)]
