"""Before long work: check that settings, data and device agree, and say what is about to happen."""

from clepr.common.errors import InputError, within
from clepr.common.hardware import free_memory
from clepr.common.progress import log
from clepr.data.prepared import Prepared
from clepr.evaluation.protocol import pairs_to_score
from clepr.methods.base import Needs
from clepr.methods.registry import find_method, needs_of, run_settings
from clepr.models.encoder import Architecture, architecture_of
from clepr.settings.methods import Training
from clepr.settings.schema import Params, Size
from clepr.training.engine import Engine
from clepr.training.held_out import held_out
from clepr.training.memory import Workload, check_fits, plan_memory
from clepr.training.timing import in_words, measure_rates

FEWEST_IMAGES = 4
PIXELS_THAT_FIT_ANY_HOST = 2**21  # in a step
HOST_SHARE = 2 / 3  # of its free memory, because its allocator wastes more than a GPU's


def check_source(run: Params, source: Prepared) -> None:
    if len(source) and source.split("train").identities.max(initial=-1) < 1:
        raise InputError(
            f"The source `{run.source}` needs two or more labelled identities in its train split. "
            "If its folders are named by identity, set its `folders` to identity."
        )
    _check_test_split(run.source, source)


def check_target(run: Params, source: Prepared, target: Prepared) -> None:
    images, settings = int((~held_out(run, target)).sum()), run_settings(run)
    if len(source) and source.size != target.size:
        raise InputError(f"`{run.source}` and `{run.target}` have different image sizes. Give both one `kind`.")
    if images < FEWEST_IMAGES and (isinstance(settings, Training) or not target.has_test):
        raise InputError(f"The target `{run.target}` has {images} training images, and needs {FEWEST_IMAGES} or more.")
    find_method(run.method).check_target(settings, run.method, images)
    _check_test_split(run.target, target)


def _check_test_split(name: str, data: Prepared) -> None:
    if data.has_test:
        with within(f"`{name}`"):
            pairs_to_score(data.split("query").manifest, data.split("gallery").manifest)


def pretraining(run: Params, size: Size, images: int, tested: int) -> Workload:
    """Of one source network."""
    architecture = architecture_of(run.network, size)
    return Workload("pretrain", run.pretrain, Needs(embeddings=0), architecture, images, _scored(run, tested))


def adaptation(run: Params, size: Size, images: int, tested: int) -> Workload | None:
    """None for a method that trains nothing."""
    if not isinstance(settings := run_settings(run), Training):
        return None
    # GeM keeps float32 copies of the last maps, so it stands for the most that a method's head may need.
    needs = needs_of(run)
    architecture = architecture_of(
        run.network, size, pooling="gem", last_stage=needs.last_stage, enlargement=needs.enlargement
    )
    return Workload(run.method, settings, needs, architecture, images, _scored(run, tested))


def _scored(run: Params, tested: int) -> int:
    return tested if run.curve_images is None else min(run.curve_images, tested)


def fit_to_device(engine: Engine, work: Workload, processes: int) -> None:
    """Give the engine its memory plan. Only a GPU refuses: a host can swap."""
    pixels = work.architecture.area * work.settings.batch_size * work.needs.trained_batches
    if engine.is_gpu:
        engine.memory = plan_memory(work, engine.dtype, free_memory(engine.device), processes)
        check_fits(engine.memory, work, engine.dtype, processes)
    elif pixels > PIXELS_THAT_FIT_ANY_HOST:
        engine.memory = plan_memory(work, engine.dtype, round(HOST_SHARE * free_memory(engine.device)), processes)


def announce_training(engine: Engine, work: Workload, processes: int, repeats: int = 1) -> None:
    seconds = repeats * measure_rates(work.architecture, engine.device, engine.dtype).seconds(work) / processes
    log.info(f"{work.section} on {engine}: an estimated time of {in_words(seconds)}.")
    if engine.memory.recomputes:
        log.info("To fit in memory, activations are recomputed, which adds about a third to that.")


def announce_embedding(engine: Engine, architecture: Architecture, images: int) -> None:
    seconds = images / measure_rates(architecture, engine.device, engine.dtype).embedding
    log.info(f"Embedding {images:,} images on {engine}: an estimated time of {in_words(seconds)}.")
