"""`clepr export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from clepr.cli.options import ModelPath
from clepr.common.files import check_output
from clepr.common.progress import log


def export(model: ModelPath, out: Annotated[Path, Option(help="The .onnx to write.")]) -> None:
    """Export to ONNX, with the preprocessing inside, and check it in ONNX Runtime."""
    check_output(out, (".onnx",), model)
    from clepr.models.model_file import read_model
    from clepr.use.export import export_onnx

    cosine = export_onnx(read_model(model), out)
    log.info(f"ONNX Runtime agrees with the model (cosine {cosine:.5f}): {out}")
    log.info("Input `images`: RGB bytes of shape (batch, height, width, 3), of any size. Output: `embeddings`.")
