from clepr.common.command import run_stage
from clepr.data.prepared import open_prepared
from clepr.report.results import by_task
from clepr.report.style import save_figures
from clepr.report.tsne import tsne_figure
from clepr.settings.params import read_params
from clepr.stages import paths
from clepr.stages.results import listed_results


def tsne() -> None:
    """Draw t-SNE for the first run of each source and target."""
    firsts = [results[0] for results in by_task(listed_results(read_params(paths.PARAMS))).values()]
    figures = (tsne_figure(result, open_prepared(paths.PREPARED / result.target)) for result in firsts)
    save_figures(figures, paths.TSNE)


if __name__ == "__main__":
    run_stage(tsne)
