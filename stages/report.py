from clepr.common.files import write_text
from clepr.data.prepared import open_prepared
from clepr.report.groups import GroupPages
from clepr.report.page import render_group_pages, render_page
from clepr.report.site import read_site
from clepr.report.tables import all_tables
from clepr.stages import paths
from clepr.stages.results import listed_results
from clepr.stages.start import run_stage, stage_params


def report() -> None:
    """Put the site's own result on one page, with the papers' tables if there is a study, and all groups on more."""
    params = stage_params()
    results = listed_results(params)
    groups = GroupPages.of(read_site(open_prepared(paths.PREPARED / params.target), paths.GROUPS))
    folders = {"Images": paths.PRIVATE, "Curves": paths.FIGURES, "t-SNE": paths.TSNE}
    tables = all_tables(results, params) if params.study else []
    write_text(paths.REPORT, render_page(results[0], tables, folders, groups))
    for name, text in render_group_pages(results[0], groups):
        write_text(paths.GROUP_PAGES / name, text)


if __name__ == "__main__":
    run_stage(report)
