from clepr.demo.domains import DOMAINS, write_domain
from clepr.project.pipeline import DEMO
from clepr.stages.start import run_stage, stage_params


def generate() -> None:
    """Draw the demo's two data sets."""
    settings = stage_params().demo
    for name in DOMAINS:
        write_domain(DEMO / name, name, settings)


if __name__ == "__main__":
    run_stage(generate)
