"""What an engine is given, and what it returns."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from gateclock.support import limits
from gateclock.support.arrays import Array, as_array, as_scalar, finite_array, finite_number, whole_number
from gateclock.support.errors import InputError, unknown

Gate = Literal["learned", "decay-only", "frozen"]
GATES: tuple[Gate, ...] = get_args(Gate)


@dataclass(frozen=True, kw_only=True, eq=False)
class State:
    """All that a run needs to go on.

    Args:
        q, m, z: The rule coefficients (K,), a memory coordinate for each example (n,), and the gate's logit.
    """

    q: Array
    m: Array
    z: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
    """What an engine returns.

    Args:
        train_risk, heldout_risk: The mean squared errors. Entry t of each is after t updates.
        final: The state after the last update.
    """

    train_risk: Array
    heldout_risk: Array
    final: State


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """What an engine of the gated model is given. The arrays are validated float64 copies.

    Args:
        phi_train, y_train: The training features (n, K) and labels (n,).
        phi_heldout, y_heldout: The held-out features (h, K) and labels (h,).
        theta: The target's coefficients (K,), or None for a target that the features do not span.
        p, beta: The gate's power and steepness.
        mu, eta: The memory's mobility, and the step size.
        lambda_q, lambda_m, lambda_z: The decay of the rule, the memory and the gate's logit.
        start: The state before the first update.
        gate: What updates the gate: "learned", "decay-only" or "frozen".
    """

    phi_train: Array
    y_train: Array
    phi_heldout: Array
    y_heldout: Array
    theta: Array | None = None
    p: int
    beta: float
    mu: float
    eta: float
    lambda_q: float
    lambda_m: float
    lambda_z: float
    start: State
    gate: Gate = "learned"

    def __post_init__(self) -> None:
        phi_train = _features("phi_train", self.phi_train, None)
        n, k = phi_train.shape
        phi_heldout = _features("phi_heldout", self.phi_heldout, k)
        if not isinstance(self.start, State):
            raise InputError(f"start must be a State, not {type(self.start).__name__}")
        if self.gate not in GATES:
            raise unknown("gate", str(self.gate), GATES)
        clean: dict[str, Any] = {
            "phi_train": phi_train,
            "phi_heldout": phi_heldout,
            "y_train": finite_array("y_train", self.y_train, (n,)),
            "y_heldout": finite_array("y_heldout", self.y_heldout, (len(phi_heldout),)),
            "theta": None if self.theta is None else finite_array("theta", self.theta, (k,)),
            "p": whole_number("p", self.p, least=1),
            "start": State(
                q=finite_array("start.q", self.start.q, (k,)),
                m=finite_array("start.m", self.start.m, (n,)),
                z=finite_number("start.z", self.start.z),
            ),
        }
        for name in ("beta", "mu", "eta"):
            clean[name] = finite_number(name, getattr(self, name), above=0)
        for name in ("lambda_q", "lambda_m", "lambda_z"):
            clean[name] = finite_number(name, getattr(self, name), least=0)
        limits.within("p", clean["p"], limits.MAX_POWER)
        for name, value in clean.items():
            object.__setattr__(self, name, value)
        if self.theta is not None:
            require_product(phi_train, self.theta, self.y_train)

    @property
    def n(self) -> int:
        return int(self.phi_train.shape[0])

    @property
    def k(self) -> int:
        return int(self.phi_train.shape[1])

    @property
    def h(self) -> int:
        return int(self.phi_heldout.shape[0])


def read_trace(result: object, problem: Problem, steps: int) -> Trace:
    """A NumPy copy of what an engine returned, or an InputError that names the wrong type or shape."""
    if not isinstance(result, Trace):
        raise InputError(f"the result is {type(result).__name__}, not a Trace")
    if not isinstance(result.final, State):
        raise InputError(f"final is {type(result.final).__name__}, not a State")
    return Trace(
        train_risk=as_array("train_risk", result.train_risk, (steps + 1,)),
        heldout_risk=as_array("heldout_risk", result.heldout_risk, (steps + 1,)),
        final=State(
            q=as_array("final.q", result.final.q, (problem.k,)),
            m=as_array("final.m", result.final.m, (problem.n,)),
            z=as_scalar("final.z", result.final.z),
        ),
    )


def require_size(name: str, rows: int, rules: int) -> None:
    """Refuse a feature matrix of this shape if it is empty or past the limits."""
    if min(rows, rules) < 1:
        raise InputError(f"{name} needs at least one row and one column, not {rows} x {rules}")
    limits.within(f"the number of rows in {name}", rows, limits.MAX_ROWS)
    limits.within(f"the number of rules in {name}", rules, limits.MAX_RULES)
    limits.within(f"the number of entries in {name}", rows * rules, limits.MAX_ENTRIES)


def _features(name: str, value: object, rules: int | None) -> Array:
    phi = finite_array(name, value, (None, rules))
    require_size(name, *phi.shape)
    return phi


def require_product(phi: Array, theta: Array, y: Array) -> None:
    """Engines may train on either theta or y_train, so the two must be one target up to rounding."""
    with np.errstate(over="ignore", invalid="ignore"):
        # Two evaluations of a K-term dot product differ by at most K eps times the sum of its terms' sizes.
        rounding = len(theta) * np.finfo(float).eps * (np.abs(phi) @ np.abs(theta)) + np.finfo(float).tiny
        wrong = np.flatnonzero(~((np.abs(phi @ theta - y) <= rounding) & np.isfinite(rounding)))
    if wrong.size:
        raise InputError(
            f"y_train[{wrong[0]}] is not phi_train @ theta in float64; for any other target, pass theta=None"
        )
