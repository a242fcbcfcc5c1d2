"""The device, its precision, and the passes over whole sets."""

import dataclasses
import os
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clepr.common.hardware import best_device, fast_dtype
from clepr.common.progress import log, track
from clepr.common.threads import blocks
from clepr.data.images import Images
from clepr.data.prepared import Prepared
from clepr.models.batchnorm import estimate_statistics, with_own_batchnorms
from clepr.models.encoder import Encoder
from clepr.models.inference import Embedder
from clepr.models.texture import principal_components
from clepr.settings.schema import Params
from clepr.training import processes

STATISTICS_IMAGES, STATISTICS_BATCH = 1024, 64
TEXTURE_IMAGES = 4096
PRECISION_IMAGES, LEAST_COSINE = 32, 0.9995
STEPS_THAT_REPAY_COMPILING = 10_000


class Engine:
    def __init__(self, params: Params) -> None:
        self.device = best_device()
        self.dtype = fast_dtype(self.device) if params.precision == "auto" else torch.float32
        self.compile = params.compile
        self.is_free_gpu = self.device.type == "cuda" and not params.deterministic
        if self.device.type == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(params.deterministic)
            torch.backends.cudnn.benchmark = not params.deterministic
            torch.backends.cudnn.allow_tf32 = params.precision == "auto"

    @property
    def uses_graphs(self) -> bool:
        return self.is_free_gpu and processes.count() == 1

    def compiles(self, steps: int) -> bool:
        if self.compile == "auto":
            return self.is_free_gpu and steps >= STEPS_THAT_REPAY_COMPILING and self._has_compiler()
        return self.compile

    def _has_compiler(self) -> bool:
        """Triton needs a C compiler and Python's headers, which runtime containers often lack."""
        try:
            torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=self.device))
        except RuntimeError as error:
            log.warning(f"Training without torch.compile, which fails here: {str(error).splitlines()[0]}")
            return False
        return True

    def images(self, prepared: Prepared) -> Images:
        return Images(prepared.pixels, self.device, prepared.codes("camera"))

    def embed(self, encoder: Encoder, images: Images, rows: np.ndarray | None = None) -> Tensor:
        """Processes take whole batches in turn, so that their number changes no value."""
        rows = np.arange(len(images)) if rows is None else rows
        embedder = Embedder(encoder, self.device, self.dtype)
        embeddings = torch.zeros(len(rows), encoder.dimensions, device=self.device)
        own = blocks(len(rows), embedder.batch_size)[processes.rank() :: processes.count()]
        for block in track(own, "Embedding", len(own)):
            batch = rows[block]
            if self.device.type == "cuda":  # cuDNN would tune itself anew for each short batch
                batch = np.resize(batch, embedder.batch_size)
            embeddings[block] = embedder(images.take(batch))[: block.stop - block.start]
        return processes.add_up(embeddings)

    def adapt_statistics(self, encoder: Encoder, images: Images, rows: np.ndarray | None = None) -> None:
        """From the first rows, which are a random sample because the order is by content hash."""
        rows = (np.arange(len(images)) if rows is None else rows)[:STATISTICS_IMAGES]
        size = min(STATISTICS_BATCH, len(rows))
        batches = rows[: len(rows) - len(rows) % size].reshape(-1, size)
        estimate_statistics(encoder, map(images.take, batches), self.dtype)

    @torch.no_grad()
    def fit_texture(self, encoder: Encoder, images: Images) -> None:
        """On batches of one camera each, so that BatchNorm takes out what is the camera's."""
        if not encoder.texture:
            return
        twin: Any = with_own_batchnorms(encoder).train()
        rows = np.argsort(images.cameras[:TEXTURE_IMAGES], kind="stable")
        batches = np.array_split(rows, max(len(rows) // STATISTICS_BATCH, 1))
        means = torch.cat([twin.texture.means(twin.maps(images.take(batch), self.dtype)[1]) for batch in batches])
        components = principal_components(means, encoder.texture.components.shape[1])
        encoder.texture.components.copy_(processes.from_first(components.cpu()))

    def settle_precision(self, encoder: Encoder, images: Images) -> None:
        """A model is used in bfloat16 only if that agrees with float32, and so with its export, on real images."""
        encoder.architecture = dataclasses.replace(encoder.architecture, needs_float32=self.dtype == torch.float32)
        if encoder.architecture.needs_float32:
            return
        pixels = images.take(np.arange(min(PRECISION_IMAGES, len(images))))
        fast, exact = (Embedder(encoder, self.device, dtype)(pixels) for dtype in (self.dtype, torch.float32))
        agrees = bool((fast * exact).sum(1).min() >= LEAST_COSINE)
        encoder.architecture = dataclasses.replace(encoder.architecture, needs_float32=not agrees)
