from clepr.data.prepared import open_prepared
from clepr.report.curves import curve_figures
from clepr.report.pictures import picture_figures
from clepr.report.style import save_figures
from clepr.stages import paths
from clepr.stages.results import listed_results
from clepr.stages.start import run_stage, stage_params


def figures() -> None:
    """Draw the curves, and apart from them the figures that show the images themselves."""
    params = stage_params()
    results = listed_results(params)
    save_figures(curve_figures(results, params), paths.FIGURES)
    save_figures(picture_figures(results[0], open_prepared(paths.PREPARED / params.target)), paths.PRIVATE)


if __name__ == "__main__":
    run_stage(figures)
