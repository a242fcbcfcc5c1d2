"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something that the user can mend. Commands print it with no traceback."""


def listing(heading: str, items: Iterable[object]) -> str:
    return "\n  ".join([f"{heading}:", *map(str, items)])


def suggestion(wrong: object, valid: Iterable[str]) -> str:
    names = list(valid)
    nearest = get_close_matches(str(wrong), names, n=1)
    return f"Did you mean `{nearest[0]}`?" if nearest else f"Choose from: {', '.join(names)}."
