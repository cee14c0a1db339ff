"""Sparing Python's garbage collector the objects that imports make, which last as long as the process."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Scan nothing during the block, and count what it made as old. The collector's settings are restored."""
    with ExitStack() as afterwards:
        if gc.isenabled():
            gc.disable()
            afterwards.callback(gc.enable)
        if not gc.get_freeze_count():  # or else the program has frozen objects, which must stay so
            gc.freeze()
            afterwards.callback(gc.unfreeze)  # which moves them to the oldest generation
            afterwards.callback(gc.freeze)
        yield
