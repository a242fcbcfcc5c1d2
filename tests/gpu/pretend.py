"""A pretend GPU: it computes on the CPU, and is as strict as CUDA about where tensors are and what a graph may do.

One mode stands between Python and torch, where it turns `cuda` into `cpu` and back. The other stands below
autograd, where it sees every operation, marks the storages that are "on the device", and records graphs.
"""

import gc
import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)  # CUDA takes indices from the host
WAITING = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)


class DeviceError(RuntimeError):
    pass


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


class Card:
    def __init__(self):
        self.storages = weakref.WeakSet()
        self.making_on_device = False  # for operations with no tensor among their inputs
        self.graph = None  # the one being recorded
        self.replays = 0

    def holds(self, tensor):
        return tensor.layout == torch.strided and tensor.untyped_storage() in self.storages

    def take(self, values):
        self.storages.update(each.untyped_storage() for each in tensors_in(values) if each.layout == torch.strided)
        return values

    def refuse_while_recording(self, what):
        if self.graph:
            raise DeviceError(f"{what} while a graph is recorded")


class Placement(TorchFunctionMode):
    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_function__(self, function, types, args=(), kwargs=None):
        card, kwargs, name = self.card, dict(kwargs or {}), getattr(function, "__name__", "")
        if function == Tensor.device.__get__:
            return CUDA if card.holds(args[0]) else function(*args)
        if name in ("numpy", "__array__") and card.holds(args[0]):
            raise DeviceError("a tensor on the device is read as a NumPy array")
        if name == "tolist" and card.holds(args[0]):
            card.refuse_while_recording("a value is read back")
        if name == "pin_memory":
            return args[0]
        if name in ("to", "cpu", "cuda"):
            return self.moved(name, *args, **kwargs)
        if name == "__deepcopy__" and card.holds(args[0]):
            return args[0].detach().clone()
        wanted = kwargs.get("device")
        on_device = torch.device(wanted).type == "cuda" if wanted else any(map(card.holds, tensors_in((args, kwargs))))
        if wanted and on_device:
            kwargs["device"] = CPU
        if on_device and name in ("tensor", "as_tensor", "new_tensor"):
            card.refuse_while_recording("values are copied from the host")
            return card.take(function(*args, **kwargs).clone())
        card.making_on_device = on_device
        try:
            return function(*args, **kwargs)
        finally:
            card.making_on_device = False

    def moved(self, name, tensor, *args, **kwargs):
        card = self.card
        if name != "to":
            args, kwargs = (name,), {}
        elif args and isinstance(args[0], Tensor):
            args = (CUDA if card.holds(args[0]) else CPU, args[0].dtype)
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        result = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format)
        if device is None or (device.type == "cuda") == card.holds(tensor):
            return result
        card.refuse_while_recording("a tensor is copied between host and device")
        result = result.clone()
        (card.storages.add if device.type == "cuda" else card.storages.discard)(result.untyped_storage())
        return result


class Operations(TorchDispatchMode):
    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        card, kwargs = self.card, kwargs or {}
        with torch._C.DisableTorchFunction():
            inputs = [each for each in tensors_in((args, kwargs)) if each.layout == torch.strided]
            # A single number on the host is passed by value, and so is a Python number that torch has wrapped.
            hosts = [each for each in inputs if not card.holds(each) and each.ndim and each.numel()]
            on_device = any(map(card.holds, inputs)) or (card.making_on_device and not hosts)
            if on_device:
                self.check(operation, args, hosts)
            if card.graph and on_device:
                card.graph.remember(inputs)
            result = operation(*args, **kwargs)
            if on_device:
                given = {id(each.untyped_storage()) for each in inputs}
                card.take([each for each in tensors_in(result) if self.is_new(each, given)])
                if card.graph:
                    card.graph.record(operation, args, kwargs, result)
            return result

    @staticmethod
    def is_new(tensor, given):
        return tensor.layout == torch.strided and id(tensor.untyped_storage()) not in given

    def check(self, operation, args, hosts):
        card, kind = self.card, operation.overloadpacket
        if hosts:
            indices = args[1] if kind in INDEXING and card.holds(args[0]) else []
            if kind is not aten.copy_ and any(all(host is not index for index in indices) for host in hosts):
                raise DeviceError(f"{operation} mixes tensors of the host and of the device")
            card.refuse_while_recording("a tensor is copied between host and device")
        if kind in INDEXING:
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            waits = any(tag in operation.tags for tag in WAITING)
        if waits:
            card.refuse_while_recording("a value is read back")


class Graph:
    """As in CUDA, recording computes nothing, and a replay knows only the recorded tensors and numbers."""

    def __init__(self, card):
        self.card, self.operations, self.earlier, self.own = card, [], {}, set()

    def remember(self, inputs):
        for storage in (each.untyped_storage() for each in inputs):
            if storage not in self.own and storage not in self.earlier:
                self.earlier[storage] = storage.clone()

    def record(self, operation, args, kwargs, result):
        self.own.update(each.untyped_storage() for each in tensors_in(result))
        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.operations.append(tree_map_only(Tensor, self.frozen, (operation, args, kwargs, result)))

    def frozen(self, tensor):
        return tensor.detach() if self.card.holds(tensor) else tensor.detach().clone()

    @contextmanager
    def recording(self):
        if gc.isenabled():
            raise DeviceError("the collector could free device memory while a graph is recorded")
        random, self.card.graph = torch.get_rng_state(), self
        try:
            yield
        finally:
            self.card.graph = None
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            for storage, content in self.earlier.items():
                storage.copy_(content)
        torch.set_rng_state(random)

    def replay(self):
        self.card.replays += 1
        # With gradients on, as when it was recorded: some kernels look, and no recorded tensor asks for one.
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            for operation, args, kwargs, recorded in self.operations:
                for old, new in zip(tensors_in(recorded), tensors_in(operation(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.data.copy_(new)


@contextmanager
def pretend_gpu(patch, has_bfloat16=True):
    """`patch` is pytest's. The card is one that faiss was not built for, so k-means stays on the CPU."""
    card, stream = Card(), SimpleNamespace(wait_stream=lambda other: None)
    answers = {"is_available": True, "get_device_capability": (12, 0), "get_arch_list": ["sm_120"]}
    answers |= {"get_device_name": "pretend GPU", "is_bf16_supported": has_bfloat16, "mem_get_info": (2**33, 2**33)}
    answers |= {"Stream": stream, "current_stream": stream, "stream": nullcontext(), "device_count": 1}
    answers |= {"empty_cache": None, "synchronize": None, "_lazy_init": None, "is_current_stream_capturing": False}
    for name, answer in answers.items():
        patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    patch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)
    patch.setattr(torch.cuda, "CUDAGraph", lambda: Graph(card))
    patch.setattr(torch.cuda, "graph", lambda graph, **_: graph.recording())
    autocast = torch.autocast
    patch.setattr(torch, "autocast", lambda _, *args, **kwargs: autocast("cpu", *args, **kwargs))
    with Placement(card), Operations(card):
        yield card
