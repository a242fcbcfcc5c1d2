"""The files of a project."""

import json
from importlib import metadata

import clepr
from clepr.project.params_text import params_text
from clepr.project.pipeline import pipeline_text
from clepr.settings.schema import Params

README = """\
# A clepr project

    dvc repro               # build everything; then open plots/report.html
    dvc exp run -S seed=1   # try any setting of params.yaml
    dvc metrics diff        # compare with the last commit

The model is `data/runs/main/model.safetensors`, and the scores are in `metrics/scores.json`.
`data/` and `plots/` hold copies of your images: see clepr's page on responsible use.
"""
GITIGNORE = """\
# Images, embeddings, lists of files and models are heavy, and personal data.
/data/*
/plots/*
/dvc_plots/
*.[nN][pP][zZ]
*.[cC][sS][vV]
*.[pP][nN][gG]
*.[pP][dD][fF]
*.[jJ][pP][gG]
*.jpeg
*.webp
*.bmp
*.onnx
*.safetensors
footage.json
!/plots/curves.csv
!/metrics/tables/*.csv
*.old
.venv/
__pycache__/
"""
FIXED_FILES = {
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    ".dvcignore": "__pycache__\n.DS_Store\nThumbs.db\n",
}


def generated_files(params: Params) -> dict[str, str]:
    """Those that change from one release to the next."""
    return {"params.yaml": params_text(params), "dvc.yaml": pipeline_text(params), "requirements.txt": _requirements()}


def _requirements() -> str:
    """Pin the library to where it was installed from: its bare name may be someone else's on an index."""
    origin = json.loads(metadata.distribution("clepr").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        pin = f"clepr @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    else:
        pin = f"clepr @ {origin['url']}" if origin else f"clepr=={clepr.__version__}"
    return f"# clepr {clepr.__version__}\n{pin}\n"
