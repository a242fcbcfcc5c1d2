"""The model file: weights, preprocessing, settings and a format version, with no pickle."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from clepr.common.errors import InputError
from clepr.common.files import check_version, write_bytes
from clepr.models.encoder import Architecture, Encoder

VERSION = 2  # 1 had no texture and no whitened_dimensions, and opens unchanged
KEY = "clepr"  # one key, because safetensors writes several in an order that changes from run to run


@dataclass(frozen=True)
class StoredModel:
    encoder: Encoder
    fingerprint: str  # of the weights; feature files carry it
    settings: dict[str, Any]
    threshold: dict[str, Any] | None  # `similarity`, and `how` it was found


def save_model(path: Path, encoder: Encoder, settings: dict[str, Any], threshold: dict[str, Any] | None = None) -> None:
    weights = _weights(encoder)
    header = {
        "version": VERSION,
        "architecture": dataclasses.asdict(encoder.architecture),
        "fingerprint": _checksum(weights),
        "settings": settings,
        "threshold": threshold,
    }
    write_bytes(path, save(weights, {KEY: json.dumps(header)}))


def read_model(path: Path) -> StoredModel:
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[KEY])
            check_version(path, header["version"], VERSION)
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _checksum(weights) != header["fingerprint"]:
            raise InputError(f"{path} is damaged: its weights do not match their checksum.")
        architecture = header["architecture"]
        with torch.random.fork_rng(devices=[]):  # building draws random weights
            encoder = Encoder(Architecture(**architecture | {"size": tuple(architecture["size"])}))
        encoder.load_state_dict(weights)
        return StoredModel(encoder, header["fingerprint"], header["settings"], header["threshold"])
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a clepr model, or it is damaged.") from error


def fingerprint(encoder: Encoder) -> str:
    return _checksum(_weights(encoder))


def _weights(encoder: Encoder) -> dict[str, torch.Tensor]:
    return {name: tensor.cpu().contiguous() for name, tensor in encoder.state_dict().items()}


def _checksum(weights: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(name.encode())
        digest.update(weights[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]
