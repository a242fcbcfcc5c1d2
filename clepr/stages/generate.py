from clepr.common.command import run_stage
from clepr.demo.domains import DOMAINS, write_domain
from clepr.settings.params import read_params
from clepr.stages import paths


def generate() -> None:
    """Draw the demo's two data sets."""
    settings = read_params(paths.PARAMS).demo
    for name in DOMAINS:
        write_domain(paths.DEMO / name, name, settings)


if __name__ == "__main__":
    run_stage(generate)
