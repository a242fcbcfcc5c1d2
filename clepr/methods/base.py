"""What a method is given, and the hooks that the loop calls. docs/new-methods.md has a whole example."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from clepr.data.images import Images
from clepr.labels.travel_times import TravelTimes
from clepr.models.encoder import Encoder, Features
from clepr.models.model_file import StoredModel
from clepr.settings.methods import Training


class Engine(Protocol):
    """The loop's side: it knows the precision and the other processes, so that a method need not."""

    def embed(self, encoder: Encoder, images: Images, rows: np.ndarray | None = None) -> Tensor:
        """One unit row for each image, or for each of `rows`, on the device."""

    def adapt_statistics(self, encoder: Encoder, images: Images, rows: np.ndarray | None = None) -> None:
        """Estimate the encoder's BatchNorm statistics anew, on a sample of the images."""

    def fit_texture(self, encoder: Encoder, images: Images) -> None:
        """Fit the part of the embedding that is read from the early stages, if the encoder has one."""

    def once[T](self, work: Callable[[], T]) -> T:
        """Do `work` in one process, and give all of them its result, whose tensors must be on the CPU."""


@dataclass(frozen=True)
class Labelled:
    images: Images
    labels: np.ndarray  # -1: never drawn
    passes: np.ndarray | None = None  # images with one number are drawn, together, as often as a single one


@dataclass(frozen=True)
class Task:
    """All that a method may use. The target's identities are no part of it."""

    target: Images
    source: Labelled | None
    engine: Engine
    seed: int
    imagenet: Callable[[], Encoder]
    pretrained: Callable[[int], Encoder]  # source network 0 or 1; ImageNet's where there is no source
    is_resumed: bool = False  # a saved `state_dict` will be loaded, so what it holds need not be computed
    earlier: StoredModel | None = None  # the model to go on from, whole; `pretrained` has its backbone


@dataclass(frozen=True)
class Labelling:
    labels: np.ndarray  # of each image; -1: in no cluster, or not kept
    centres: Tensor | None = None  # on the CPU
    figures: dict[str, float] = field(default_factory=dict)  # for the curves


@dataclass(frozen=True)
class Batch:
    """The whole batch, however many processes share it. `rows` are its images' places in their set."""

    rows: Tensor
    labels: Tensor
    encode: Callable[[Encoder, int], Features]  # of the augmented view with that number


@dataclass(frozen=True)
class Needs:
    """What a method uses. Memory is planned and time is estimated from it."""

    students: int = 1  # networks that are trained
    teachers: int = 0  # networks that only see each batch
    embeddings: int = 1  # passes over the whole target in each epoch
    source_images: bool = False  # each step has a batch of them too
    source_networks: bool = True  # it starts from `task.pretrained`
    last_stage: bool = True  # it runs the whole backbone
    tracks_and_times: bool = False  # it reads them from `task.target.sightings`; if not, the log says so
    enlargement: float = 1.0  # of each image's sides, before the backbone

    @property
    def trained_batches(self) -> int:
        return self.students * (2 if self.source_images else 1)


class Method(nn.Module):
    """A way to adapt a network. Each epoch, the loop calls `relabel` and `begin_epoch`, then for each step
    `forward`, the optimiser and `after_step`. It trains every parameter that requires a gradient.

    The `state_dict` must hold all that a resumed run needs and that `relabel` does not rebuild.
    """

    title: ClassVar[str]  # in the report
    settings: Training  # a subclass annotates this with the class of its own settings
    defaults: ClassVar[dict[str, Any]] = {}  # its values for inherited settings, at the `paper` preset
    presets: ClassVar[dict[str, dict[str, Any]]] = {}  # by preset: what differs besides the budget
    views: ClassVar[int] = 1  # differently augmented copies of each batch
    resets_optimizer: ClassVar[bool] = False  # after each epoch
    keeps_the_better: ClassVar[bool] = False  # if held-out images show harm, the starting network is shipped
    encoder: Encoder
    labels: Tensor  # of the target's images, in this epoch
    travel_times = TravelTimes()  # stored with the model, if `finish` sets them

    def __init__(self, settings: Any, task: Task) -> None:
        """A subclass builds its networks here, for example `self.encoder = task.pretrained(0)`."""
        super().__init__()
        self.settings = settings
        self.task = task
        self.device = task.target.device
        self.register_buffer("labels", torch.full((len(task.target),), -1, device=self.device))

    def relabel(self, epoch: int) -> Labelling:
        """Called at the start of each epoch, which count from 0. Return a pseudo-label for each target image.

        For example, cluster `self.task.engine.embed(self.encoder, self.task.target)`, and return `Labelling(labels)`.
        Every process calls it, and the first one's result is used.
        """
        raise NotImplementedError

    def begin_epoch(self, labelling: Labelling) -> list[Labelled]:
        """Take on the labels that all processes agreed on. A step has one batch from each set returned."""
        self.labels.copy_(torch.from_numpy(labelling.labels))
        return [Labelled(self.task.target, labelling.labels)]

    def forward(self, *batches: Batch) -> dict[str, Tensor]:
        """Return the step's `loss`, and any named terms for the curves: `{"ce": ce, "loss": ce + triplet}`.

        On a GPU it is recorded once an epoch and then replayed. So it must not read a value back, as `.item()`
        does, nor depend on a Python value that changes within the epoch.
        """
        raise NotImplementedError

    def after_step(self, step: int) -> None:
        """Update teachers or a memory, in place. `step` counts from 0 through the whole run."""

    def current(self) -> Encoder:
        """The encoder that the curves score after each epoch."""
        return self.encoder

    def finish(self) -> dict[str, Encoder]:
        """Called after the last epoch. Return the encoder to ship as `target`, and any for the `source`."""
        return {"target": self.current()}

    # These are asked before the method is built.

    @classmethod
    def needs(cls, settings: Any, has_source: bool) -> Needs:
        return Needs()

    @classmethod
    def check_target(cls, settings: Any, name: str, images: int) -> None:
        """Raise `InputError` if the block `name` does not suit a target with that many training images."""

    @classmethod
    def unused(cls, settings: Any, has_source: bool) -> dict[str, str]:
        """Settings that cannot matter, each with the one that turns it off: `{"dimensions": "whitening"}`."""
        return {}

    @classmethod
    def for_own_data(cls, settings: Any, steps: int) -> dict[str, Any]:
        """What `clepr init` changes for a target that is no benchmark, where an epoch is to have `steps` steps."""
        return {"steps": steps}

    @classmethod
    def epoch_length(cls, benchmark: str | None) -> int:
        """How many times its usual steps the paper takes on that benchmark."""
        return 1
