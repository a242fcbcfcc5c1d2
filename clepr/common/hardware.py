"""Which device and which precision to compute in."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

from clepr.common.progress import log

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA, DISPLAY_CONTROLLER = "0x10de", "0x03"
BUILDS = "pytorch.org/get-started lists the builds"


def best_device() -> torch.device:
    """This process's GPU if torch can use it, and otherwise the CPU."""
    index = int(os.environ.get("LOCAL_RANK", 0))
    if problem := gpu_problem(index):
        _warn_once(f"Running on the CPU, which is far slower, because {problem}")
    return torch.device("cuda", index) if torch.cuda.is_available() and not problem else torch.device("cpu")


def gpu_problem(index: int = 0) -> str | None:
    """Why torch cannot use an NVIDIA card that is there, and what to install."""
    if torch.cuda.is_available():
        major, minor = capability = torch.cuda.get_device_capability(index)
        if torch.version.hip or any(_runs(build, capability) for build in torch.cuda.get_arch_list()):
            return None
        wanted = "for CUDA 12.6, which still has it" if capability < (7, 5) else "for a newer CUDA"
        return (
            f"this build of torch has no code for the {torch.cuda.get_device_name(index)} (compute capability "
            f"{major}.{minor}). Install torch's build {wanted}; {BUILDS}."
        )
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not _has_nvidia_card():
        return None
    if not torch.version.cuda:
        return f"this build of torch has no CUDA, although there is an NVIDIA card. Install a CUDA build; {BUILDS}."
    return (
        f"the NVIDIA card's driver is missing, or too old for this torch's CUDA {torch.version.cuda}. "
        f"Install a newer driver, or torch's build for the CUDA version that `nvidia-smi` shows; {BUILDS}."
    )


def _runs(build: str, capability: tuple[int, int]) -> bool:
    """`sm_80` is machine code for 8.0 to 8.9. `compute_80` is compiled on the spot for any card from 8.0 on."""
    kind, _, number = build.partition("_")
    built_for = divmod(int(number.rstrip("af")), 10)
    return built_for <= capability and (kind == "compute" or built_for[0] == capability[0])


def _has_nvidia_card() -> bool:
    on_the_bus = (
        (card / "vendor").read_text().startswith(NVIDIA) and (card / "class").read_text().startswith(DISPLAY_CONTROLLER)
        for card in PCI_DEVICES.glob("*")
    )
    return bool(shutil.which("nvidia-smi")) or any(on_the_bus)


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 only where it is native: emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def training_dtype(device: torch.device) -> torch.dtype:
    """On a card without bfloat16 it is float16, which halves the memory too but needs its loss scaled."""
    dtype = fast_dtype(device)
    return torch.float16 if device.type == "cuda" and dtype == torch.float32 else dtype


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default, cuDNN rounds the inputs of a float32 convolution to 10 bits."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    usual, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = usual


def free_memory(device: torch.device) -> int:
    """In bytes, with what torch holds on a GPU and no longer uses."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    import psutil

    return psutil.virtual_memory().available


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"CPU, {threads} {'thread' if threads == 1 else 'threads'}"
