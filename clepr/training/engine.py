"""The device, its precision and its memory, and the passes over whole sets."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clepr.common.hardware import best_device, describe, training_dtype
from clepr.common.progress import log, track
from clepr.common.threads import blocks
from clepr.data.images import Images, PixelRows
from clepr.data.prepared import Prepared
from clepr.data.sightings import Sightings
from clepr.models.batchnorm import estimate_statistics, with_own_batchnorms
from clepr.models.encoder import Encoder
from clepr.models.inference import Embedder
from clepr.models.texture import principal_components
from clepr.settings.schema import Params
from clepr.training import processes
from clepr.training.memory import MemoryPlan

STATISTICS_IMAGES, STATISTICS_BATCH = 1024, 64
TEXTURE_IMAGES = 4096
PRECISION_IMAGES, LEAST_COSINE = 32, 0.9995
STEPS_THAT_REPAY_COMPILING = 10_000


class Engine:
    """`methods.base.Engine` describes the part that a method may call."""

    def __init__(self, params: Params) -> None:
        self.device = best_device()
        self.is_gpu = self.device.type == "cuda"
        self.dtype = training_dtype(self.device) if params.precision == "auto" else torch.float32
        self.compile = params.compile
        self.uses_graphs = self.is_gpu and not params.deterministic
        self.memory = MemoryPlan()
        if self.is_gpu:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(params.deterministic)
            torch.backends.cudnn.benchmark = not params.deterministic
            torch.backends.cudnn.allow_tf32 = False  # or float32 would be no reference

    def __str__(self) -> str:
        return f"{describe(self.device)}, in {str(self.dtype).removeprefix('torch.')}"

    def compiles(self, steps: int) -> bool:
        if self.memory.recomputes:  # the compiler cannot trace how BatchNorm is kept from a second update
            return False
        if self.compile == "auto":
            return self.uses_graphs and steps >= STEPS_THAT_REPAY_COMPILING and self._has_compiler()
        return self.compile

    def _has_compiler(self) -> bool:
        """Triton needs a C compiler and Python's headers, which runtime containers often lack."""
        try:
            torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=self.device))
        except RuntimeError as error:
            log.warning(f"Training without torch.compile, which fails here: {str(error).splitlines()[0]}")
            return False
        return True

    def images(self, prepared: Prepared, rows: np.ndarray | None = None) -> Images:
        """All of the set's, or those in the sorted `rows`."""
        if rows is None or len(rows) == len(prepared):
            return Images(prepared.pixels, self.device, prepared.sightings)
        return Images(PixelRows(prepared.pixels, rows), self.device, Sightings.of(prepared.manifest.iloc[rows]))

    def keep_on_device(self, images: Images) -> Images:
        """Upload images that are read again and again, if the memory plan has room left. Others are streamed."""
        if self.is_gpu and images.resident is None and images.pixels.nbytes <= self.memory.spare:
            self.memory = dataclasses.replace(self.memory, spare=self.memory.spare - images.pixels.nbytes)
            images.upload()
        return images

    def once[T](self, work: Callable[[], T]) -> T:
        result: Any = work() if processes.rank() == 0 else None
        return processes.from_first(result)

    def embed(self, encoder: Encoder, images: Images, rows: np.ndarray | None = None, exact: bool = False) -> Tensor:
        """Processes take whole batches in turn, so that their number changes no value. `exact` is float32."""
        rows = np.arange(len(images)) if rows is None else rows
        embedder = Embedder(encoder, self.device, torch.float32 if exact else self.dtype)
        embeddings = torch.zeros(len(rows), encoder.dimensions, device=self.device)
        own = blocks(len(rows), embedder.batch_size)[processes.rank() :: processes.count()]
        for block in track(own, "Embedding", len(own)):
            batch = rows[block]
            if self.is_gpu:  # cuDNN would tune itself anew for each short batch
                batch = np.resize(batch, embedder.batch_size)
            embeddings[block] = embedder(images.take(batch))[: block.stop - block.start]
        return processes.add_up(embeddings)

    def adapt_statistics(self, encoder: Encoder, images: Images, rows: np.ndarray | None = None) -> None:
        """From the first rows, which are a random sample because the order is by content hash."""
        rows = (np.arange(len(images)) if rows is None else rows)[:STATISTICS_IMAGES]
        size = min(STATISTICS_BATCH, len(rows))
        batches = rows[: len(rows) - len(rows) % size].reshape(-1, size)
        estimate_statistics(encoder, map(images.take, batches), self.dtype)

    def fit_texture(self, encoder: Encoder, images: Images) -> None:
        if not (texture := encoder.texture):
            return
        rows, count = np.arange(min(len(images), TEXTURE_IMAGES)), texture.components.shape[1]
        by_camera = rows[np.argsort(images.sightings.cameras[rows], kind="stable")]
        found = self.once(lambda: principal_components(self.texture_means(encoder, images, by_camera), count).cpu())
        texture.components.copy_(found)

    @torch.no_grad()
    def texture_means(self, encoder: Encoder, images: Images, rows: np.ndarray) -> Tensor:
        """Sort the `rows` by camera. A batch is then of one camera, and BatchNorm takes out what is that camera's."""
        twin: Any = with_own_batchnorms(encoder).train()
        batches = map(images.take, np.array_split(rows, max(len(rows) // STATISTICS_BATCH, 1)))
        return torch.cat([twin.texture.means(twin.early_maps(batch, self.dtype)) for batch in batches])

    def needs_float32(self, encoder: Encoder, images: Images) -> bool:
        """A model is used in bfloat16 only if that agrees with float32, and so with its export, on real images."""
        if self.dtype != torch.bfloat16 or not len(images):
            return True
        pixels = images.take(np.arange(min(PRECISION_IMAGES, len(images))))
        fast, exact = (Embedder(encoder, self.device, dtype)(pixels) for dtype in (self.dtype, torch.float32))
        return not (fast * exact).sum(1).min() >= LEAST_COSINE
