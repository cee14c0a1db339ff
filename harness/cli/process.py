"""The settings of the whole process, which a command may change and a Python verb may not."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from gateclock.support.errors import InputError

_USUAL_THRESHOLDS = gc.get_threshold()


def prepare() -> None:
    # Imports make long-lived objects; scanning them, then and at exit, costs a third of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # With huge pages, torch spends a third less on each large tensor that it makes.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a character


@contextmanager
def hosting_users_code() -> Iterator[None]:
    """Send to stderr whatever that code prints: from Python, from C, from a child process or at exit.

    Its garbage is collected as usual, so that its cycles do not pile up and its open files are flushed.
    """
    gc.freeze()
    gc.set_threshold(*_USUAL_THRESHOLDS)
    atexit.unregister(gc.freeze)
    saved = os.dup(1)
    _divert_stdout()
    try:
        with redirect_stdout(sys.stderr):
            yield
    except SystemExit as ended:  # its status would be read as our verdict
        raise InputError(f"your code called sys.exit({ended.code!r}), so there is no verdict") from None
    finally:
        _divert_stdout()
        os.dup2(saved, 1)
        os.close(saved)
        atexit.register(_divert_stdout)  # runs before that code's handlers, and before C flushes its buffer


def _divert_stdout() -> None:
    if sys.__stdout__:
        sys.__stdout__.flush()
    os.dup2(2, 1)
