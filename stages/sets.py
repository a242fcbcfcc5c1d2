"""The stamp of a data set."""

from clepr.data.find import find_set
from clepr.data.listing import Listing
from clepr.project.pipeline import is_generated
from clepr.project.stamps import stamp_images
from clepr.settings.schema import DataSet


def stamp_set(name: str, data_set: DataSet, found: Listing | None = None) -> None:
    if is_generated(data_set.path):  # it may not be drawn yet, and DVC knows when it is
        stamp_images(name, None, [])
    else:
        found = found or find_set(data_set)
        stamp_images(name, [found.layout, found.benchmark, found.table.to_numpy().tolist()], found.files)
