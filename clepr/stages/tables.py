from clepr.common.command import run_stage
from clepr.report.table_formats import write_table
from clepr.report.tables import all_tables
from clepr.settings.params import read_params
from clepr.stages import paths
from clepr.stages.results import listed_results


def tables() -> None:
    """Write the papers' tables as CSV, Markdown and LaTeX."""
    params = read_params(paths.PARAMS)
    for table in all_tables(listed_results(params), params):
        write_table(table, paths.TABLES)


if __name__ == "__main__":
    run_stage(tables)
