"""The one exception that means "the input is at fault"."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad usage or input. The message is one line that names the cause; commands exit 2 with it."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not one of `known`, with the nearest one suggested."""
    choices = list(known)
    nearest = get_close_matches(name.lower(), choices, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {what} {name!r}; {hint}")


def listed(names: Sequence[str], most: int = 6) -> str:
    """The first `most` of `names` for a message, and how many more there are."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Begin the message of any InputError in the block with `place`, such as a file, if there is one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None
