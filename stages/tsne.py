from clepr.report.results import by_task
from clepr.report.style import save_figures
from clepr.report.tsne import tsne_figure
from clepr.stages import paths
from clepr.stages.results import listed_results
from clepr.stages.start import run_stage, stage_params


def tsne() -> None:
    """Draw t-SNE for the first run of each source and target."""
    firsts = [results[0] for results in by_task(listed_results(stage_params())).values()]
    figures = map(tsne_figure, firsts)
    save_figures(figures, paths.TSNE)


if __name__ == "__main__":
    run_stage(tsne)
