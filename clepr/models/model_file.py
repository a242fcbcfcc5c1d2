"""The model file: weights, preprocessing, settings and a format version, with no pickle."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from clepr.common.errors import InputError
from clepr.common.files import check_version, write_bytes
from clepr.labels.travel_times import TravelTimes
from clepr.models.encoder import Architecture, Encoder

VERSION = 3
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


def save_model(
    path: Path,
    encoder: Encoder,
    settings: dict[str, Any],
    threshold: dict[str, Any] | None = None,
    needs_float32: bool = False,
    travel_times: TravelTimes | None = None,
) -> None:
    header = {
        "version": VERSION,
        "architecture": dataclasses.asdict(encoder.architecture),
        "fingerprint": fingerprint(encoder),
        "settings": settings,
        "threshold": threshold,
        "needs_float32": needs_float32,
        "travel_times": travel_times.to_json() if travel_times else None,
    }
    write_bytes(path, save(_weights(encoder), {KEY: json.dumps(header)}))


def is_model(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            return KEY in (file.metadata() or {})
    except (SafetensorError, OSError):
        return False


def read_model(path: Path) -> StoredModel:
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[KEY])
            check_version(path, header["version"], VERSION)
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # An older model keeps its fingerprint of the weights alone, so that its galleries still open.
        if _checksum(weights, header["architecture"] if header["version"] >= 3 else None) != header["fingerprint"]:
            raise InputError(f"{path} is damaged: it does not match its checksum.")
        if header["version"] < 3:
            header = _from_version_2(header, weights)
        architecture = header["architecture"]
        with torch.random.fork_rng(devices=[]):  # building draws random weights
            encoder = Encoder(Architecture(**architecture | {"size": tuple(architecture["size"])}))
        encoder.load_state_dict(weights)
        travel_times = TravelTimes.from_json(header.get("travel_times"))
        return StoredModel(
            encoder,
            header["fingerprint"],
            header["settings"],
            header["threshold"],
            header["needs_float32"],
            travel_times,
        )
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a clepr model, or it is damaged.") from error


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
