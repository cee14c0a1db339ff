"""Recipes for fuzzing. They take any size and any amount within the plan's range, so Hypothesis can steer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from gateclock.properties.pair.case_plan import CasePlan, combined
from gateclock.properties.pair.changes import Change
from gateclock.properties.pair.example import Recipe

_SEEDS = st.integers(1, 2**31)


def wrecks(plan: CasePlan) -> st.SearchStrategy[Recipe]:
    planned = list(plan.wrecks(np.random.default_rng(0))) or [Recipe()]
    return st.builds(replace, st.sampled_from(planned), seed=_SEEDS)


@st.composite
def recipes(draw: st.DrawFn, plan: CasePlan, changes: Sequence[Change], most: int = 3) -> Recipe:
    """Any sizes that `plan` allows, with at `most` so many of `changes`."""
    chosen = draw(st.lists(st.sampled_from(changes), min_size=1, max_size=most)) if changes else []
    # A power between 0 and 1 gives every scale and offset from 1 to the planned one.
    chosen = [
        replace(one, amount=one.amount ** draw(st.floats(0, 1))) if one.kind in ("scale", "offset") else one
        for one in chosen
    ]
    sized: dict[str, int] = {}
    for name, rungs in plan.rungs.items():
        is_changed = draw(st.booleans())
        if rungs and is_changed:
            rung = draw(st.sampled_from(plan.affordable(name, sized) or [{}]))
            sized = {
                key: draw(st.integers((top + 1) // 2, top)) if key == name else top
                for key, top in rung.items()
            } | sized
    picks = {name: draw(st.integers(0, len(draws) - 1)) for name, draws in plan.example.draws.items()}
    return Recipe(sized, picks, combined(chosen), draw(_SEEDS))
