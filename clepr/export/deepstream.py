"""The `ReID` section of a DeepStream tracker's config."""

import json
from pathlib import Path

from clepr.common.errors import InputError
from clepr.common.files import check_writable

MARK = "# Written by `clepr export`. Put it in place of the ReID section of your tracker's config.\n"
BATCH = 100


def config_path(model: Path) -> Path:
    """It was not named by the user, so a file that is there is replaced only if an export wrote it."""
    path = model.with_suffix(".yml")
    check_writable(path)
    if path.exists() and not path.read_bytes().startswith(MARK.encode()):
        raise InputError(
            f"DeepStream's settings would replace {path}, which clepr did not write. Choose another --out."
        )
    return path


def config_text(model: Path, size: tuple[int, int], dimensions: int) -> str:
    file = str(model.absolute())
    return f"""{MARK}\
ReID:
  reidType: 2  # re-association, for NvDCF; NvDeepSORT takes 1
  batchSize: {BATCH}
  workspaceSize: 1000
  reidFeatureSize: {dimensions}
  reidHistorySize: 100
  inferDims: [3, {size[0]}, {size[1]}]
  networkMode: 0  # float32: the pooling can overflow in float16
  inputOrder: 0  # NCHW
  colorFormat: 0  # RGB
  offsets: [0.0, 0.0, 0.0]  # the file normalises by itself
  netScaleFactor: 1.0
  keepAspc: 0  # the model was trained on stretched crops
  addFeatureNormalization: 1
  onnxFile: {json.dumps(file, ensure_ascii=False)}
  # DeepStream builds this file once. Delete it when you export again.
  modelEngineFile: {json.dumps(f"{file}_b{BATCH}_gpu0_fp32.engine", ensure_ascii=False)}
"""
