"""Open what `torch.save` wrote, without running any code that the file names.

torch does that for its zip format. Most published checkpoints are older than that format, which came with torch 1.6,
and torch opens those only by running their code. They are five pickles in a row, and then each storage's bytes.
"""

import pickle
import warnings
from collections import OrderedDict
from typing import Any, BinaryIO

import torch
from torch import Tensor

ZIP_START, OLD_FORMATS_NUMBER = b"PK", 0x1950A86A20F9469CFC6C
# Scores and arguments lie beside the weights as objects of these kinds.
SKIPPED_KINDS = ["argparse.Namespace", "numpy.dtype", "numpy.ndarray"]
SKIPPED_KINDS += [
    f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")
]
# In its zip format, torch builds these itself.
PLAIN_KINDS = ["_codecs.encode", "collections.Counter", "torch.Size", "torch.device"]
PLAIN_KINDS += [f"__builtin__.{name}" for name in ("bytearray", "bytes", "complex", "set")]
STORAGES = {"Half": torch.half, "BFloat16": torch.bfloat16, "Float": torch.float, "Double": torch.double}
STORAGES |= {"Bool": torch.bool, "Byte": torch.uint8, "Int": torch.int, "Long": torch.long}


class Skipped:
    """Is built in place of such an object, so that not even NumPy's code runs on a file's say."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, _: object) -> None:
        pass


class StoredTensor(Skipped):
    """Its arguments start with the storage's name, the offset, the size and the stride."""


class StoredParameter(Skipped):
    """Its first argument is a `StoredTensor`."""


OLD_KINDS: dict[str, Any] = dict.fromkeys(SKIPPED_KINDS + PLAIN_KINDS, Skipped)
OLD_KINDS |= {f"torch{place}.{name}Storage": dtype for name, dtype in STORAGES.items() for place in ("", ".cuda")}
OLD_KINDS |= {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_tensor": StoredTensor,
    "torch._utils._rebuild_tensor_v2": StoredTensor,
    "torch._utils._rebuild_parameter": StoredParameter,
}


def unpickled(file: BinaryIO) -> object:
    """An object of any other kind raises an `UnpicklingError` that says "GLOBAL", and then the kind."""
    is_zip = file.read(len(ZIP_START)) == ZIP_START
    file.seek(0)
    if not is_zip:
        return _in_old_format(file)
    stand_ins: list[Any] = [(Skipped, kind) for kind in SKIPPED_KINDS]
    with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings(action="ignore"):
        return torch.load(file, "cpu", weights_only=True)


class _OldPickle(pickle.Unpickler):
    def __init__(self, file: BinaryIO, dtypes: dict[str, torch.dtype]) -> None:
        super().__init__(file, encoding="latin1")  # Python 2 wrote some
        self.dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        if (kind := f"{module}.{name}") not in OLD_KINDS:
            raise pickle.UnpicklingError(f"GLOBAL {kind}")
        return OLD_KINDS[kind]

    def persistent_load(self, storage: tuple) -> str:
        _, dtype, name, _, _, view = storage
        if view:
            raise pickle.UnpicklingError("a part of a storage, as torch wrote them before 1.0")
        self.dtypes[name] = dtype
        return name


def _in_old_format(file: BinaryIO) -> object:
    dtypes: dict[str, torch.dtype] = {}
    if _OldPickle(file, dtypes).load() != OLD_FORMATS_NUMBER:
        raise pickle.UnpicklingError("not torch's")
    _version, _system, content, names = (_OldPickle(file, dtypes).load() for _ in range(4))
    storages = {}
    for name in names:
        storages[name] = values = torch.empty(int.from_bytes(file.read(8), "little"), dtype=dtypes[name])
        if file.readinto(values.view(torch.uint8).numpy()) != values.nbytes:  # type: ignore[attr-defined]
            raise EOFError
    return _with_tensors(content, storages)


def _with_tensors(value: object, storages: dict[str, Tensor]) -> object:
    match value:
        case dict():
            return {key: _with_tensors(each, storages) for key, each in value.items()}
        case StoredParameter(arguments=(tensor, *_)):
            return _with_tensors(tensor, storages)
        case StoredTensor(arguments=(name, offset, size, stride, *_)):
            return storages[name].as_strided(size, stride, offset)  # this checks the bounds
    return value
