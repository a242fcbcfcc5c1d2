"""The whole of params.yaml. The defaults are those of the `paper` preset."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from clepr.settings import methods
from clepr.settings.fields import setting

MethodName = Literal["clepr", "p2lr", "mmt", "spcl", "cluster_contrast", "camera_contrast", "source_only"]
METHODS: tuple[str, ...] = get_args(MethodName)
NO_SOURCE = "none"
Size = tuple[int, int]


@dataclass(frozen=True)
class DataSet:
    path: str = setting("", "a folder, or under csv_sets a CSV file")
    images: str | None = setting(None, "under csv_sets: the folder that holds the images")
    kind: Literal["auto", "person", "vehicle"] = setting("auto", "picks the image size")
    folders: Literal["identity", "camera"] | None = setting(None, "what the sub-folders' names mean")
    camera_pattern: str | None = setting(None, "its group, found in a file's name, is the camera")


@dataclass(frozen=True)
class Sizes:
    person: Size = setting((256, 128), "height and width", at_least=16, at_most=1024)
    vehicle: Size = setting((224, 224), "height and width", at_least=16, at_most=1024)


@dataclass(frozen=True)
class Network:
    backbone: str = setting("resnet50.tv_in1k", "any timm model")
    weights: str | None = setting(None, "a local file; null: timm downloads the backbone's")
    ibn: bool = setting(False, "IBN-a ResNet; needs its own weights file")
    last_stride: Literal[1, 2] = setting(1, "of a ResNet's last stage")


@dataclass(frozen=True)
class Demo:
    identities: int = setting(60, "to train on, in each domain", at_least=2, at_most=4000)
    test_identities: int = setting(40, "to score on", at_least=2, at_most=4000)
    cameras: int = setting(4, "in each domain", at_least=2, at_most=99)
    shots: int = setting(3, "of an identity by a camera", at_least=2, at_most=99)


@dataclass(frozen=True)
class Params:
    method: MethodName = setting("clepr", ", ".join(METHODS))
    source: str = setting(NO_SOURCE, "the labelled set, or none")
    target: str = setting("", "the set to adapt to")
    p0: float | None = setting(None, "share kept at first; null: the method's own", above=0, at_most=1)
    seed: int = setting(0, "of pre-training and adaptation", at_least=0, below=2**31)

    sets: dict[str, DataSet] = setting({}, "name: {path, kind, folders, camera_pattern}")
    csv_sets: dict[str, DataSet] = setting({}, "name: {path, images, kind, camera_pattern}")
    demo: Demo = setting(Demo(), "the generated sets")
    size: Sizes = setting(Sizes(), "what images are resized to")
    network: Network = setting(Network(), "the encoder's backbone")

    precision: Literal["auto", "float32"] = setting("auto", "auto: bfloat16 where the hardware has it")
    deterministic: bool = setting(False, "the same bytes on a GPU too, more slowly")
    compile: bool | Literal["auto"] = setting("auto", "torch.compile; auto: long runs on a GPU")
    curve_images: int | None = setting(None, "test images behind the mAP curve; null: all", at_least=0)

    processes: int = setting(1, "on each machine, one to a GPU", at_least=1, at_most=64)
    machines: int = setting(1, "that train together", at_least=1)
    address: str = setting("127.0.0.1:29500", "where the other machines reach this one")

    pretrain: methods.Pretrain = setting(methods.PRETRAIN, "the two source networks")
    clepr: methods.Clepr = setting(methods.CLEPR, "CLEPR")
    p2lr: methods.P2lr = setting(methods.P2LR, "P2LR")
    mmt: methods.Mmt = setting(methods.MMT, "MMT")
    spcl: methods.Spcl = setting(methods.SPCL, "SpCL")
    cluster_contrast: methods.ClusterContrast = setting(methods.CLUSTER_CONTRAST, "Cluster Contrast")
    camera_contrast: methods.CameraContrast = setting(methods.CAMERA_CONTRAST, "our own method")
    source_only: methods.SourceOnly = setting(methods.SourceOnly(), "ships the first source network")

    study_sources: tuple[str, ...] = setting((), "each is pre-trained once, for all its study runs")
    study: dict[str, dict[str, Any]] = setting({}, "run name: {method, source, target, any overrides}")

    @property
    def all_sets(self) -> dict[str, DataSet]:
        return self.sets | self.csv_sets

    @property
    def method_settings(self) -> Any:
        return getattr(self, self.method)
