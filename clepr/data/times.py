"""Times as users write them: ISO 8601, or seconds."""

import math
import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from clepr.common.errors import InputError

SECONDS = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")
# A file's name cannot hold a colon, so cameras write 2024-05-01_13-05-59 or 20240501_130559.
IN_A_NAME = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)[T_ -](\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(\.\d+)?(Z?)")
DIGITS_ONLY = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\.\d+)?()")
LATEST_SECOND = 1e11  # the year 5138; a larger number counts smaller units


def seconds(texts: pd.Series) -> np.ndarray:
    """NaN for an empty text. A date counts from 1970, and one with no zone as if it were in UTC."""
    parsed = {text: parse_time(text)[0] for text in set(texts) if text}
    return np.array([parsed.get(text, math.nan) for text in texts], np.float64)


def check_times(texts: pd.Series, cameras: pd.Series) -> None:
    """One camera's times must have one form. Between cameras, another form is only a clock that is set apart."""
    examples: dict[str, dict[str, str]] = {}
    for camera, text in dict.fromkeys(zip(cameras, texts, strict=True)):
        if text:
            examples.setdefault(camera, {}).setdefault(parse_time(text)[1], text)
    for forms in examples.values():
        if len(forms) > 1:
            mixed = " and ".join(f"{form} ({text})" for form, text in forms.items())
            raise InputError(f"One camera's times mix {mixed}, which cannot be compared. Write them all in one form.")


def parse_time(text: str) -> tuple[float, str]:
    """Its seconds, and which form it has."""
    if match := IN_A_NAME.fullmatch(text) or DIGITS_ONLY.fullmatch(text):
        written = "{}-{}-{}T{}:{}:{}{}{}".format(*match.groups(""))
    elif SECONDS.fullmatch(text):
        if abs(float(text)) > LATEST_SECOND:
            raise InputError(f"the time {text} is too large for seconds. If it counts milliseconds, divide it by 1000.")
        return float(text), "seconds"
    else:
        written = text
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise InputError(f"the time {text!r} is neither ISO 8601, as in 2024-05-01T13:05:59, nor seconds.") from None
    if moment.tzinfo:
        return moment.timestamp(), "dates with a time zone"
    return moment.replace(tzinfo=UTC).timestamp(), "dates with no time zone"
