"""The one error that users are meant to see, and the parts of its messages."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

EXAMPLES = 5


class InputError(ValueError):
    """Something that the user can mend. Commands print it with no traceback."""


@contextmanager
def within(place: str, *also: type[Exception]) -> Iterator[None]:
    """Start the message of an `InputError`, or of those kinds too, with where it happened."""
    kinds: tuple[type[Exception], ...] = (InputError, *also)
    try:
        yield
    except kinds as error:
        raise InputError(f"{place}: {error}") from None


def listing(heading: str, items: Iterable[object]) -> str:
    return "\n  ".join([f"{heading}:", *map(str, items)])


def some(items: Sequence[object], most: int = EXAMPLES) -> str:
    """The first few, and how many more there are."""
    shown = ", ".join(printable(str(item)) for item in items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def printable(text: str) -> str:
    """A file's name must not act on the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def suggestion(wrong: object, valid: Iterable[str]) -> str:
    names = list(valid)
    nearest = get_close_matches(str(wrong), names, n=1)
    return f"Did you mean `{nearest[0]}`?" if nearest else f"Choose from: {', '.join(names)}."
