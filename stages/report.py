from clepr.common.files import write_text
from clepr.report.page import render_page
from clepr.report.tables import all_tables
from clepr.stages import paths
from clepr.stages.results import listed_results
from clepr.stages.start import run_stage, stage_params


def report() -> None:
    """Put everything on one page."""
    params = stage_params()
    results = listed_results(params)
    folders = {"Images": paths.PRIVATE, "Curves": paths.FIGURES, "t-SNE": paths.TSNE}
    write_text(paths.REPORT, render_page(results[0], all_tables(results, params), folders))


if __name__ == "__main__":
    run_stage(report)
