"""What settings and data must agree on, checked before any training."""

from clepr.common.errors import InputError
from clepr.data.prepared import Prepared
from clepr.evaluation.protocol import check_scorable
from clepr.settings.methods import MOST_DENSE_IMAGES, Mmt, Spcl
from clepr.settings.schema import Params

FEWEST_IMAGES = 4


def check_source(run: Params, source: Prepared) -> None:
    if len(source) and source.split("train").codes("identity").max() < 1:
        raise InputError(
            f"The source `{run.source}` needs two or more labelled identities in its train split. "
            "If its folders are named by identity, set its `folders` to identity."
        )
    _check_test_split(run.source, source)


def check_target(run: Params, source: Prepared, target: Prepared) -> None:
    images, settings = len(target.split("train")), run.method_settings
    if len(source) and source.size != target.size:
        raise InputError(f"`{run.source}` and `{run.target}` have different image sizes. Give both one `kind`.")
    if images < FEWEST_IMAGES:
        raise InputError(f"The target `{run.target}` has {images} training images, and needs {FEWEST_IMAGES} or more.")
    if isinstance(settings, Mmt) and settings.clusters != "auto" and settings.clusters > images:
        raise InputError(
            f"`{run.method}.clusters` is {settings.clusters:,}, more than the {images:,} training images of "
            f"`{run.target}`. Lower it, or set it to auto."
        )
    if isinstance(settings, Spcl) and settings.clustering != "dbscan" and images > MOST_DENSE_IMAGES:
        raise InputError(
            f"`spcl.clustering` = {settings.clustering} needs a dense matrix, and takes up to "
            f"{MOST_DENSE_IMAGES:,} images. `{run.target}` has {images:,}."
        )
    _check_test_split(run.target, target)


def _check_test_split(name: str, data: Prepared) -> None:
    if data.has_test:
        try:
            check_scorable(data.split("query").manifest, data.split("gallery").manifest)
        except InputError as error:
            raise InputError(f"`{name}`: {error}") from None
