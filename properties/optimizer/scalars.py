"""Settings whose arithmetic in Python is rounded, as it is in a port that keeps them in float32.

torch forms 1 - beta ** step in float64, out of sight of the noise on tensors. A correct kernel may not.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gateclock.properties.optimizer.run_driver import OptimizerRun
from gateclock.properties.pair.float_formats import FLOAT32, FLOAT64, rounded

_OPERATIONS = ("add", "sub", "mul", "truediv", "pow")
_SHARES = (-1.0, -0.6, 0.6, 1.0)


def roughened(run: OptimizerRun, number: int, unit: float) -> OptimizerRun:
    """`run` with settings that err by `unit`. Runs `number` 2k and 2k + 1 err in opposite directions."""
    size = max(min(unit, FLOAT32), 2 * FLOAT64) * (-1) ** number

    def moved(value: float, site: int) -> float:
        # As a rounding would be, the error is the same whenever the value is.
        if not abs(value) < 1e38 or rounded(value, FLOAT32) == value:
            return value
        share: float = _SHARES[hash((value, site, number // 2)) >> 16 & 3]
        return value * (1 + float(size) * share)

    def method(site: int, operation: Callable[[Any, Any], Any], *, is_reflected: bool) -> Any:
        def apply(self: float, other: Any) -> Any:
            if not isinstance(other, int | float):
                return NotImplemented
            operands = moved(float(self), site), moved(float(other), site)
            result = operation(*(operands[::-1] if is_reflected else operands))
            return rough(moved(result, -site)) if isinstance(result, float) else result

        return apply

    methods = {
        f"__{prefix}{name}__": method(site, getattr(operator, name), is_reflected=bool(prefix))
        for site, name in enumerate(_OPERATIONS, 2)
        for prefix in ("", "r")
    }
    rough = type("Rough", (float,), methods)

    def converted(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: converted(item) for name, item in value.items()}
        if isinstance(value, tuple):
            return tuple(map(converted, value))
        return rough(value) if type(value) is float else value

    return replace(run, settings=converted(run.settings), groups=converted(run.groups))
