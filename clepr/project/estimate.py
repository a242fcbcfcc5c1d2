"""How long a planned project will take on the machine at hand."""

from clepr.models.encoder import architecture_of
from clepr.project.plan import Plan
from clepr.settings.params import study_run
from clepr.settings.schema import NO_SOURCE, Params, Size
from clepr.training.engine import Engine
from clepr.training.preflight import adaptation, pretraining
from clepr.training.timing import Rates, in_words, measure_rates

SECONDS_TO_START_A_RUN = 20


def estimate(plan: Plan) -> str:
    params, engine = plan.params, Engine(plan.params)

    def rates(size: Size) -> Rates:
        return measure_rates(architecture_of(params.network, size), engine.device, engine.dtype)

    seconds = 0.0
    for source in (params.source, *params.study_sources):
        if source != NO_SOURCE:
            size, trained, tested = _extent(plan, source)
            seconds += 2 * rates(size).seconds(pretraining(params, size, trained, tested))
    runs: list[Params] = [params, *(study_run(params, name) for name in params.study)]
    for run in runs:
        size, trained, tested = _extent(plan, run.target)
        work = adaptation(run, size, trained, tested)
        after = measure_rates(work.architecture, engine.device, engine.dtype) if work else rates(size)
        seconds += SECONDS_TO_START_A_RUN + (after.seconds(work) if work else 0) + (trained + tested) / after.embedding
        if run is params:  # the main experiment also extracts its training images, and scores its start
            seconds += trained / after.embedding + tested / rates(size).embedding
    what = f"The main experiment and {len(params.study)} study runs take" if params.study else "`dvc repro` takes"
    return f"{what} an estimated time of {in_words(seconds)}, by a step timed on {engine}."


def _extent(plan: Plan, name: str) -> tuple[Size, int, int]:
    """A set's image size, and its numbers of training and test images."""
    sizes, demo = plan.params.size, plan.params.demo
    if name not in plan.sets.listings:
        each = demo.cameras * demo.shots
        return sizes.person, each * demo.identities, each * demo.test_identities
    found = plan.sets.listings[name]
    trained = len(found.training_rows)
    return getattr(sizes, plan.sets.kind(name)), trained, len(found.table) - trained
