"""No adaptation: the lower bound that the other methods are compared with."""

from clepr.common.errors import InputError
from clepr.methods.base import Method, Needs, Task
from clepr.settings.fields import Section, setting


class SourceOnlySettings(Section):
    """These are no `Training` settings, so the loop does not run."""

    target_statistics: bool = setting(False, "re-estimate BatchNorm's statistics on the target")


class SourceOnly(Method):
    title = "Source only"
    settings: SourceOnlySettings  # type: ignore[assignment]

    def __init__(self, settings: SourceOnlySettings, task: Task) -> None:
        super().__init__(settings, task)
        self.encoder = task.earlier.encoder if task.earlier else task.pretrained(0)
        if task.earlier:
            self.travel_times = task.earlier.travel_times
        if settings.target_statistics:
            task.engine.adapt_statistics(self.encoder, task.target)

    @classmethod
    def needs(cls, settings: SourceOnlySettings, has_source: bool) -> Needs:
        return Needs(students=0, embeddings=0)

    @classmethod
    def check_target(cls, settings: SourceOnlySettings, name: str, images: int) -> None:
        if settings.target_statistics and images < 2:
            raise InputError(f"`{name}.target_statistics` needs training images, and the target has {images}.")
