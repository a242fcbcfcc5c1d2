"""The whole of params.yaml. The defaults are those of the `paper` preset."""

import os
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from clepr.settings.fields import Section, setting
from clepr.settings.methods import Pretrain

VERSION = 2
NO_SOURCE = "none"
Size = tuple[int, int]
Preset = Literal["demo", "quick", "cpu", "paper"]
Side = Annotated[int, Field(ge=16, le=1024)]
PRETRAIN = Pretrain(
    epochs=120, steps=100, batch_size=32, warmup_epochs=10, decay_epochs=(40, 70), erase=0.0, score_every=40
)


class DataSet(Section):
    path: str = setting("", "a folder, or under csv_sets a CSV file")
    kind: Literal["auto", "person", "vehicle"] = setting("auto", "picks the image size")
    folders: Literal["identity", "camera"] | None = setting(None, "what the sub-folders' names mean")
    camera_pattern: str | None = setting(None, "its group, found in a file's name, is the camera")
    pattern: str | None = setting(None, "its groups identity, camera, track and time are found in a file's path")

    @property
    def root(self) -> str:
        """The folder that the set's own paths start from."""
        return os.path.dirname(self.path) if os.path.isfile(self.path) else self.path


class Sizes(Section):
    person: tuple[Side, Side] = setting((256, 128), "height and width")
    vehicle: tuple[Side, Side] = setting((224, 224), "height and width")


class Network(Section):
    backbone: str = setting("resnet50.tv_in1k", "any timm model")
    weights: str | None = setting(None, "a local file; null: timm downloads the backbone's")
    ibn: bool = setting(False, "IBN-a ResNet; needs its own weights file")
    last_stride: Literal[1, 2] = setting(1, "of a ResNet's last stage")


class Demo(Section):
    identities: int = setting(60, "to train on, in each domain", at_least=2, at_most=4000)
    test_identities: int = setting(40, "to score on", at_least=2, at_most=4000)
    cameras: int = setting(4, "in each domain", at_least=2, at_most=99)
    shots: int = setting(3, "of an identity by a camera", at_least=2, at_most=99)


class Params(Section):
    """Any other block is a method's. It is kept as it was written, and the method checks it."""

    model_config = ConfigDict(extra="allow")

    method: str = setting("clepr", "one with a block below, or a file in methods/")
    source: str = setting(NO_SOURCE, "the labelled set, or none")
    target: str = setting("", "the set to adapt to")
    p0: float | None = setting(None, "share kept at first; null: the method's own", above=0, at_most=1)
    seed: int = setting(0, "of pre-training and adaptation", at_least=0, below=2**31)

    version: int = setting(VERSION, "of this file's format")
    preset: Preset = setting("paper", "gives the value of any setting that this file lacks")

    sets: dict[str, DataSet] = setting({}, "name: {path, kind, folders, camera_pattern, pattern}")
    csv_sets: dict[str, DataSet] = setting({}, "the same, for sets that a CSV describes")
    demo: Demo = setting(Demo(), "the generated sets")
    size: Sizes = setting(Sizes(), "what images are resized to")
    network: Network = setting(Network(), "the encoder's backbone")

    precision: Literal["auto", "float32"] = setting("auto", "auto: 16 bits where the hardware has them")
    deterministic: bool = setting(False, "the same bytes on a GPU too, more slowly")
    compile: bool | Literal["auto"] = setting("auto", "torch.compile; auto: long runs on a GPU")
    curve_images: int | None = setting(None, "test images behind the mAP curve; null: all", at_least=0)

    processes: int = setting(1, "on each machine, one to a GPU", at_least=1, at_most=64)
    machines: int = setting(1, "that train together", at_least=1)
    address: str = setting("127.0.0.1:29500", "where the other machines reach this one")

    pretrain: Pretrain = setting(PRETRAIN, "the two source networks")

    study_sources: tuple[str, ...] = setting((), "each is pre-trained once, for all its study runs")
    study: dict[str, dict[str, Any]] = setting({}, "run name: {method, source, target, any overrides}")

    @property
    def all_sets(self) -> dict[str, DataSet]:
        return self.sets | self.csv_sets

    @property
    def method_blocks(self) -> dict[str, dict[str, Any]]:
        return self.model_extra or {}
