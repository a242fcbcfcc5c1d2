"""Adapt a re-identification model to new cameras, with no labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clepr.common.errors import InputError
    from clepr.evaluation.ranking import score
    from clepr.labels.jaccard import jaccard_graph
    from clepr.methods.base import Batch, Labelling, Method, Needs, Task
    from clepr.settings.fields import setting
    from clepr.settings.methods import Training
    from clepr.use.groups import visits
    from clepr.use.model import load

__version__ = "0.4.0"
__all__ = ["Batch", "InputError", "Labelling", "Method", "Needs", "Task", "Training"]
__all__ += ["jaccard_graph", "load", "score", "setting", "visits"]

_HOMES = dict.fromkeys(("Batch", "Labelling", "Method", "Needs", "Task"), "clepr.methods.base") | {
    "InputError": "clepr.common.errors",
    "Training": "clepr.settings.methods",
    "jaccard_graph": "clepr.labels.jaccard",
    "load": "clepr.use.model",
    "score": "clepr.evaluation.ranking",
    "setting": "clepr.settings.fields",
    "visits": "clepr.use.groups",
}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and `clepr --help` must not wait for it.
    if name not in _HOMES:
        raise AttributeError(f"module 'clepr' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
