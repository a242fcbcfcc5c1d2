"""The files of a new project, other than params.yaml."""

import json
import re
from importlib import metadata, resources

import clepr

README = """\
# A clepr project

    dvc repro               # build everything; then open plots/report.html
    dvc exp run -S seed=1   # try any setting of params.yaml
    dvc metrics diff        # compare with the last commit

The model is `data/runs/main/model.safetensors`, and the scores are in `metrics/scores.json`.
`data/`, `plots/` and `.dvc/cache/` hold copies of your images: see clepr's page on responsible use.
"""
FIXED_FILES = {
    "README.md": README,
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    ".dvcignore": "__pycache__\n.DS_Store\nThumbs.db\n",
    ".gitignore": "# Heavy, and personal data.\n/data/\n/plots/*\n!/plots/curves.csv\n.venv/\n",
}


def pipeline_text(has_demo: bool, weights: list[str], linked_folders: list[str]) -> str:
    """The checkout's dvc.yaml, with requirements.txt in place of the library's folders."""
    text = resources.files("clepr.project").joinpath("pipeline.yaml").read_text("utf-8")
    text = re.sub(r"^( +- )clepr/.*\n(?: +- clepr/.*\n)*", r"\1requirements.txt\n", text, flags=re.MULTILINE)
    text = text.replace(
        "the code that it runs, so editing a figure retrains nothing", "requirements.txt, which pins clepr"
    )
    text = _with_deps(text, "network", weights)
    text = _with_deps(text, "(?:csv_)?sets", linked_folders)
    if not has_demo:
        text = re.sub(r"^  generate:\n(?:.+\n)+\n", "", text, flags=re.MULTILINE)
    return text


def _with_deps(text: str, setting: str, paths: list[str]) -> str:
    """Add `paths` to the dependencies of the stages that read `setting`."""

    def extended(match: re.Match[str]) -> str:
        return match[0] + "".join(f"{match[1]}  - {json.dumps(path, ensure_ascii=False)}\n" for path in paths)

    return re.sub(rf"^( +)params: .*\b{setting}\b.*\n +deps:\n", extended, text, flags=re.MULTILINE)


def requirements_text() -> str:
    """Pin the library to where it was installed from: its bare name may be someone else's on an index."""
    origin = json.loads(metadata.distribution("clepr").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        pin = f"clepr @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    else:
        pin = f"clepr @ {origin['url']}" if origin else f"clepr=={clepr.__version__}"
    return (
        f"# clepr {clepr.__version__}. Change this file when you upgrade, and `dvc repro` rebuilds everything.\n{pin}\n"
    )
