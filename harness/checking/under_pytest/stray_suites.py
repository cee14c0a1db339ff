"""Suites that were made where pytest will never run them, and that would leave a green run behind."""

from collections.abc import Iterable
from types import FrameType, ModuleType

# The place where each suite was made, until pytest collects it. A suite is known by its declaration.
_waiting: dict[object, tuple[str, int]] = {}


def note_made(declared: object, caller: FrameType) -> None:
    """Remember that the frame `caller` made the suite `declared`."""
    if "__qualname__" not in caller.f_locals:  # a class may be a base, or be left out of a selection
        _waiting[declared] = caller.f_code.co_filename, caller.f_lineno


def note_collected(declared: object) -> None:
    """Forget the suite `declared`, which pytest has made tests of."""
    _waiting.pop(declared, None)


def waiting() -> set[object]:
    """The suites that pytest has not collected so far."""
    return set(_waiting)


def left_in(module: ModuleType) -> list[object]:
    """The suites that the collected `module` made, and that neither it nor a class of its own will run."""
    classes = [value for value in vars(module).values() if type(value) is type]
    members = (member for one in classes for member in vars(one).values() if callable(member))
    held = {getattr(member, "__dict__", {}).get("gateclock_suite") for member in members}
    return [one for one, (file, _) in _waiting.items() if file == module.__file__ and one not in held]


def complaint(strays: Iterable[object]) -> str | None:
    """One line about the first of the suites `strays`, or None if there are none."""
    for file, line in sorted(map(_waiting.pop, strays)):
        return (
            f"gateclock: the suite made in {file}, line {line}, checks nothing, because pytest does not "
            "collect it; write `test_name = gateclock.suite(...)` at the top of the file, with a name of its "
            "own, or `assert gateclock.check(...)` inside a test"
        )
    return None
