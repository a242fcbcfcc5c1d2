from clepr.report.table_formats import write_table
from clepr.report.tables import all_tables
from clepr.stages import paths
from clepr.stages.results import listed_results
from clepr.stages.start import run_stage, stage_params


def tables() -> None:
    """Write the tables that have a measured row, as CSV, Markdown and LaTeX."""
    params = stage_params()
    for table in all_tables(listed_results(params), params):
        if table.is_measured:
            write_table(table, paths.TABLES)


if __name__ == "__main__":
    run_stage(tables)
