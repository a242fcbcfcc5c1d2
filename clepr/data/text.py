"""Text files, as editors and spreadsheets save them."""

from pathlib import Path

from charset_normalizer import from_bytes

from clepr.common.errors import InputError


def read_text(path: Path) -> str:
    text = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
    if text is None:
        raise InputError(f"{path} is not a text file. Save it as UTF-8.")
    return str(text)
