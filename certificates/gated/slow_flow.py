"""Section 4's slow flow, derived from the objective for one rule.

With one example whose feature is sqrt(G), B^2 = mu. The memory is put where its own gradient vanishes,
and q and z follow minus their gradients there.
"""

from functools import cache
from typing import Any, NamedTuple

import sympy as sp

from gateclock.certificates.gated import objective as model

gram, mu = sp.symbols("G mu", positive=True)
theta, q = sp.symbols("theta q", real=True)
g, slope = sp.symbols("g g'", positive=True)


class SlowFlow(NamedTuple):
    """Expressions in q, z, g and g'. `memory` is the paper's m_bar, which is B m / sqrt(G)."""

    memory: Any
    dq: Any
    dz: Any


@cache
def slow_flow() -> SlowFlow:
    m, feature = sp.Symbol("m", real=True), sp.Matrix([sp.sqrt(gram)])
    objective = model.objective(feature, feature * theta, sp.Matrix([q]), sp.Matrix([m]), g)
    objective = objective.subs(model.b, sp.sqrt(mu))
    (rest,) = sp.solve(objective.diff(m), m, simplify=False, check=False)
    rates = -objective.diff(q), -objective.diff(g) * slope - objective.diff(model.z)
    return SlowFlow(sp.factor(rest * sp.sqrt(mu / gram)), *(rate.subs(m, rest) for rate in rates))


def sign_of_loss_term() -> int:
    """The s in dz/dtau = s g' (q - m_bar) G [theta - (1 - g) m_bar - g q] - lambda_z z. The paper has -1."""
    memory, _, dz = slow_flow()
    loss_term = slope * (q - memory) * gram * (theta - (1 - g) * memory - g * q)
    return int(sp.cancel(sp.together(dz + model.lambda_z * model.z) / sp.together(loss_term)))
