"""A pause of the garbage collector leaves the user's process as it found it."""

import gc
import weakref

import pytest

from gateclock.support.collector import collector_paused


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("frozen", [True, False])
def test_the_settings_come_back_after_an_error_and_the_garbage_is_still_collected(enabled, frozen):
    (gc.enable if enabled else gc.disable)()
    (gc.freeze if frozen else gc.unfreeze)()
    try:
        with pytest.raises(KeyError), collector_paused():
            garbage, paused = weakref.ref(Cycle()), not gc.isenabled()
            raise KeyError
        assert (paused, gc.isenabled(), gc.get_freeze_count() > 0) == (True, enabled, frozen)
        gc.collect()
        assert garbage() is None
    finally:
        gc.enable()
        gc.unfreeze()


def test_a_paused_collector_makes_hypothesis_warn_of_nothing(python):
    code = "from gateclock.properties.hypothesis_runs import *; print(len(drawn(integers(), 3)))"
    ended = python("-W", "error", "-c", code)
    assert (ended.out, ended.err) == ("3\n", "")
