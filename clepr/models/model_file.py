"""The model file: weights, preprocessing, settings and a format version, with no pickle."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from clepr.common.errors import InputError
from clepr.common.files import check_version, write_bytes
from clepr.labels.probability import Calibration
from clepr.labels.travel_times import TravelTimes
from clepr.models.encoder import Architecture, Encoder

VERSION = 4  # format 3 lacks only the architecture's `enlargement`, whose default is right for it
KEY = "clepr"  # one key, because safetensors writes several in an order that changes from run to run
Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class StoredModel:
    encoder: Encoder
    fingerprint: str  # of all that decides an embedding; feature files carry it
    settings: dict[str, Any] = field(default_factory=dict)
    threshold: dict[str, Any] | None = None  # `similarity`, and `how` it was found
    needs_float32: bool = False  # bfloat16 is not known to give the same embeddings
    travel_times: TravelTimes = field(default_factory=TravelTimes)
    calibration: Calibration = field(default_factory=Calibration)


@dataclass(frozen=True)
class Facts:
    """What a model file says without its network being built."""

    size: tuple[int, int]
    dimensions: int | None  # None: only the network knows
    fingerprint: str
    threshold: dict[str, Any] | None
    travel_times: TravelTimes
    calibration: Calibration


def save_model(
    path: Path,
    encoder: Encoder,
    settings: dict[str, Any],
    threshold: dict[str, Any] | None = None,
    needs_float32: bool = False,
    travel_times: TravelTimes | None = None,
    calibration: Calibration | None = None,
) -> None:
    header = {
        "version": VERSION,
        "architecture": dataclasses.asdict(encoder.architecture),
        "fingerprint": fingerprint(encoder),
        "settings": settings,
        "threshold": threshold,
        "needs_float32": needs_float32,
        "travel_times": travel_times.to_json() if travel_times else None,
        "calibration": calibration.to_json() if calibration else None,
    }
    write_bytes(path, save(_weights(encoder), {KEY: json.dumps(header)}))


def is_model(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            return KEY in (file.metadata() or {})
    except (SafetensorError, OSError):
        return False


def read_model(path: Path) -> StoredModel:
    with _opened(path) as (file, header):
        facts = _facts(file, header)
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # An older model keeps its fingerprint of the weights alone, so that its galleries still open.
        if _checksum(weights, header["architecture"] if header["version"] >= 3 else None) != header["fingerprint"]:
            raise InputError(f"{path} is damaged: it does not match its checksum.")
        if header["version"] < 3:
            header = _from_version_2(header, weights)
        with torch.random.fork_rng(devices=[]):  # building draws random weights
            encoder = Encoder(Architecture(**header["architecture"] | {"size": facts.size}))
        encoder.load_state_dict(weights)
        return StoredModel(
            encoder,
            facts.fingerprint,
            header["settings"],
            facts.threshold,
            header["needs_float32"],
            facts.travel_times,
            facts.calibration,
        )


def read_facts(path: Path) -> Facts:
    with _opened(path) as (file, header):
        return _facts(file, header)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The file and its header. Whatever in the block shows the file to be damaged is reported so."""
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[KEY])
            check_version(path, header["version"], VERSION)
            yield file, header
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a clepr model, or it is damaged.") from error


def _facts(file: Any, header: dict[str, Any]) -> Facts:
    names = set(file.keys())
    # A last layer gives the embedding its width. With none the neck does, unless texture is set beside it.
    last = "whitening.bias" if "whitening.bias" in names else "neck.bias"
    has_width = last == "whitening.bias" or not any(name.startswith("texture.") for name in names)
    return Facts(
        tuple(header["architecture"]["size"]),
        file.get_slice(last).get_shape()[0] if has_width else None,
        header["fingerprint"],
        header["threshold"],
        TravelTimes.from_json(header.get("travel_times")),
        Calibration.from_json(header.get("calibration")),
    )


def _from_version_2(header: dict[str, Any], weights: Weights) -> dict[str, Any]:
    """Format 1 is the same, less some keys that have defaults."""
    architecture = dict(header["architecture"])
    if architecture.pop("whitened"):
        architecture["whitened_dimensions"] = len(weights["whitening.bias"])
    return header | {"needs_float32": architecture.pop("needs_float32"), "architecture": architecture}


def fingerprint(encoder: Encoder) -> str:
    return _checksum(_weights(encoder), dataclasses.asdict(encoder.architecture))


def _weights(encoder: Encoder) -> Weights:
    return {name: tensor.cpu().contiguous() for name, tensor in encoder.state_dict().items()}


def _checksum(weights: Weights, architecture: dict[str, Any] | None) -> str:
    digest = hashlib.sha256(json.dumps(architecture, sort_keys=True).encode() if architecture else b"")
    for name in sorted(weights):
        digest.update(name.encode())
        digest.update(weights[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]
