"""One file a method, and the losses and memories that they share."""

from clepr.methods.base import Method
from clepr.methods.camera_contrast import CameraContrast
from clepr.methods.clepr import Clepr
from clepr.methods.cluster_contrast import ClusterContrast
from clepr.methods.mmt import Mmt
from clepr.methods.p2lr import P2lr
from clepr.methods.spcl import Spcl

METHODS: dict[str, type[Method]] = {
    "clepr": Clepr,
    "p2lr": P2lr,
    "mmt": Mmt,
    "spcl": Spcl,
    "cluster_contrast": ClusterContrast,
    "camera_contrast": CameraContrast,
}
