"""Text files, as editors and spreadsheets save them."""

from pathlib import Path

from charset_normalizer import from_bytes

from clepr.common.errors import InputError

ADVICE = {
    (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar"): "is an archive. Unpack it, and name the folder",
    (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"): "is a workbook. Save its sheet as CSV",
    (".mp4", ".avi", ".mkv", ".mov", ".webm"): "is a video. Cut crops from it with `clepr crops`",
}


def check_not_packed(path: Path) -> None:
    for suffixes, advice in ADVICE.items():
        if path.suffix.lower() in suffixes:
            raise InputError(f"{path} {advice}.")


def read_text(path: Path) -> str:
    check_not_packed(path)
    text = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
    if text is None:
        raise InputError(f"{path} is not a text file. Save it as UTF-8.")
    return str(text)
