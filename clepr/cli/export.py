"""`clepr export`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from clepr.cli.options import ModelPath
from clepr.common.errors import InputError
from clepr.common.files import check_not_named, check_output
from clepr.export.runtimes import WHY_NO_INT8, Runtime


def export(
    model: ModelPath,
    out: Annotated[Path, Option(help="The .onnx to write.")],
    runtime: Annotated[Runtime, Option("--for", help="Whose input the file takes.")] = Runtime.onnxruntime,
    int8: Annotated[
        Path | None,
        Option("--int8", metavar="IMAGES", help="Compute in 8 bits, calibrated on these crops: a folder or a CSV."),
    ] = None,
) -> None:
    """Export to ONNX for a runtime or a tracker, and check the file in ONNX Runtime."""
    check_output(out, (".onnx",), model, *filter(None, [int8]))
    if int8 and runtime in WHY_NO_INT8:
        raise InputError(f"--int8 does not go with --for {runtime}: {WHY_NO_INT8[runtime]}.")
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError("Export needs the `onnx` extra: pip install onnx onnxruntime onnxscript")
    from clepr.export.write import export_onnx
    from clepr.models.model_file import read_model
    from clepr.use.model import Model
    from clepr.use.sources import open_source, paths_of

    stored = read_model(model)
    calibration = paths_of(open_source(Model(stored), int8)) if int8 else None
    check_not_named(out, calibration or ())
    export_onnx(stored, out, runtime, calibration)
