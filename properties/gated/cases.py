"""The cases: one table of choices, which Hypothesis draws from and which the planned cases walk evenly.

Shapes and step counts come from short lists, so that an engine which compiles for each stays usable.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gateclock.models.gated.problem import Problem, State
from gateclock.properties.choices import Choices
from gateclock.properties.model import Case
from gateclock.support.arrays import Array

Shape = tuple[int, int, int]  # n, K, h

# Each of n, K and h falls below, on and above the usual vector widths and tiles.
SMALL_SHAPES: list[Shape] = [
    (5, 3, 4),
    (1, 1, 1),
    (2, 1, 3),
    (1, 2, 2),
    (3, 3, 3),
    (4, 7, 1),
    (7, 2, 7),
    (8, 4, 5),
]
SHAPES: list[Shape] = [
    *SMALL_SHAPES,
    *[(9, 5, 33), (15, 8, 16), (16, 16, 9), (17, 9, 1031), (31, 33, 64), (32, 15, 31), (33, 17, 129)],
    *[(40, 40, 2), (63, 1, 257), (64, 32, 128), (65, 31, 17), (126, 10, 126), (128, 6, 4099), (129, 41, 65)],
    *[(255, 12, 1), (257, 36, 300), (70, 65, 8), (515, 21, 513), (1027, 3, 63)],
]
LARGE_SHAPE: Shape = (520, 130, 5)  # K past one block of 128, and Phi past 2**16 entries
SHORT_RUNS: list[tuple[Shape, int]] = [
    *[((5, 3, 4), 2), ((1, 1, 1), 10), ((4, 7, 1), 3), ((16, 16, 9), 5), ((33, 17, 129), 7)],
    *[((9, 5, 33), 16), ((129, 41, 65), 9), ((257, 36, 300), 4), ((7, 2, 7), 33)],
]
LONG_RUNS: list[tuple[Shape, int]] = [
    *[((3, 3, 3), 64), ((31, 33, 64), 100), ((515, 21, 513), 67), ((17, 9, 1031), 131)],
    *[((65, 31, 17), 259), ((4, 7, 1), 512), ((9, 5, 33), 1031)],
]
LONGEST_RUN: tuple[Shape, int] = ((5, 3, 4), 4111)
WIDEST_RUN: tuple[Shape, int] = ((7, 2, 1100), 1031)

# The range of the logit beta z in each phase.
PHASES = {
    "takeover": (-2.0, 4.0),
    "ignition": (-8.0, -2.0),
    "gate shut": (-40.0, -8.0),
    "gate open": (4.0, 40.0),
    "gate far shut": (-800.0, -40.0),
    "gate far open": (40.0, 800.0),
}
_UNIT = [i / 16 for i in (8, *range(17))]
# A choice that is listed twice is twice as likely. The first of each is the plainest.
_TABLE: dict[str, Sequence[Any]] = {
    "features": [*["normal"] * 4, "indicators", "offset", "uneven", "deficient", "ill-conditioned", "holes"],
    "feature_scale": [*[1.0] * 6, 0.02, 30.0],
    "target": [*["in span"] * 5, *["out of span"] * 3, "signs", "zero"],
    "target_scale": [*[1.0] * 6, 1e-7, 1e-3, 50.0, 1e4],
    "start": [*["random"] * 4, "zero", "zero", "no rule", "no memory", "memorised", "large", "tiny rule"],
    "phase": [*["takeover"] * 3, "ignition", *PHASES, "at the centre", "near the centre", "converged"],
    "depth": _UNIT,
    "p": [2, 1, 3, 1, 2, 3, 4, 5, 6, 7, 8, 13],
    "settings": [*["balanced"] * 5, "paper", "whole numbers", "extreme"],
    "pace": _UNIT,
    **{
        decay: [*["some"] * 4, "none", "slight", "overshoot"]
        for decay in ("lambda_q", "lambda_m", "lambda_z")
    },
    # Letters name the decays that are equal.
    "decays": [*["apart"] * 14, "qm", "qz", "mz", "qmz", "all zero"],
    "gate": ["learned"],
}
# Rows for problems in which every term of the update matters.
LIVELY: dict[str, Sequence[Any]] = {
    "phase": ["takeover"],
    "start": ["random"],
    "target": ["in span", "out of span"],
    "settings": ["balanced"],
    "features": ["normal"],
}


def runs(sizes: Sequence[tuple[Shape, int]], **pinned: Sequence[Any]) -> Choices:
    """Cases of these shapes and step counts. A keyword replaces that row of the table."""
    return Choices({"size": sizes, **_TABLE, **pinned}, _build)


def single_steps(shapes: Sequence[Shape] = SHAPES, **pinned: Sequence[Any]) -> Choices:
    return runs([(shape, 1) for shape in shapes], **pinned)


def any_size(max_steps: int, count: int = 400) -> list[tuple[Shape, int]]:
    """Sizes off the short lists, for fuzzing."""
    limits = np.log([1300.0, 80.0, 2100.0, max_steps + 1.0])
    sizes = np.exp(np.random.default_rng(0).uniform(0, limits, (count, 4))).astype(int).tolist()
    return [((n, k, h), steps) for n, k, h, steps in sizes]


def with_arrays(problem: Problem, **changes: Array | State | None) -> Problem:
    """The problem with changed arrays, whose targets still follow from theta if it has one."""
    fields: dict[str, Any] = vars(problem) | changes
    if fields["theta"] is not None:
        fields["y_train"] = fields["phi_train"] @ fields["theta"]
        fields["y_heldout"] = fields["phi_heldout"] @ fields["theta"]
    return Problem(**fields)


def _build(choice: dict[str, Any], random: np.random.Generator) -> Case:
    (n, k, h), steps = choice["size"]
    p, scale = choice["p"], choice["target_scale"]
    phi = choice["feature_scale"] * _features(choice["features"], n, k, h, random) / math.sqrt(k)
    q_scale = scale / choice["feature_scale"]
    theta = q_scale * random.standard_normal(k) * (choice["target"] != "zero")
    y = np.concatenate([phi[:n] @ theta, phi[n:] @ theta])
    if choice["target"] == "out of span":
        y += scale * random.standard_normal(n + h)
    elif choice["target"] == "signs":
        y = np.copysign(scale, y)

    beta, mu = _beta_and_mu(choice["settings"], random)
    low, high = PHASES.get(choice["phase"], (0.0, 0.0))
    logit = low + (high - low) * float(np.clip(choice["depth"] + random.uniform(-1, 1) / 32, 0, 1))
    b = math.sqrt(mu * n)
    q, m = q_scale * random.standard_normal(k), scale / b * random.standard_normal(n)
    q, m = {
        "random": (q, m),
        "zero": (np.zeros(k), np.zeros(n)),
        "no rule": (np.zeros(k), m),
        "no memory": (q, np.zeros(n)),
        "memorised": (1e-3 * q, y[:n] / b),
        "large": (300 * q, 300 * m),
        "tiny rule": (1e-13 * q, m),
    }[choice["start"]]
    if choice["phase"] == "near the centre":
        logit = 10 ** (-13 * choice["depth"]) * random.uniform(-1, 1)
    if choice["phase"] == "converged":
        nearness = choice["depth"] and 10 ** (-16 * choice["depth"])
        q, m, logit = 2.0**p * theta + nearness * q, nearness * m, nearness * random.standard_normal()

    # The step is a share of what the sharpness allows, so that every term matters and most runs are stable.
    sharpness = float(np.linalg.norm(phi[:n], 2)) ** 2 / n + mu
    if steps > 1:
        sharpness += (p * beta) ** 2 * float(
            np.mean(y[:n] ** 2) + np.mean((phi[:n] @ q) ** 2) / 4**p + mu * m @ m
        )
    slowest = 0.03 if steps <= 1 else min(0.03, 3 / steps)
    eta = slowest * (1.8 / slowest) ** choice["pace"] * random.uniform(0.9, 1) / sharpness
    if choice["settings"] == "extreme" and steps <= 1:
        eta *= 10 ** random.uniform(-5, 3)
    shares = {"some": (0.1, 0.9), "none": (0, 0), "slight": (1e-6, 1e-3), "overshoot": (1.1, 1.9)}
    decays = {
        name: random.uniform(*shares[choice[name]]) / eta / max(1, steps / 3)
        for name in ("lambda_q", "lambda_m", "lambda_z")
    }
    if choice["decays"] == "all zero":
        decays = dict.fromkeys(decays, 0.0)
    elif choice["decays"] != "apart":
        decays |= {f"lambda_{letter}": max(decays.values()) for letter in choice["decays"]}
    if choice["settings"] == "paper":
        eta, decays = 0.02, {"lambda_q": 0.0, "lambda_m": 0.01, "lambda_z": 0.04}
    problem = Problem(
        phi_train=phi[:n],
        y_train=y[:n],
        phi_heldout=phi[n:],
        y_heldout=y[n:],
        theta=theta if choice["target"] in ("in span", "zero") else None,
        p=p,
        beta=beta,
        mu=mu,
        eta=eta,
        start=State(q=q, m=m, z=logit / beta),
        gate=choice["gate"],
        **decays,
    )
    return Case(problem, steps, int(random.integers(2**31)))


def _beta_and_mu(settings: str, random: np.random.Generator) -> tuple[float, float]:
    if settings == "paper":
        return 16.0, 1.0
    if settings == "whole numbers":
        return float(random.integers(1, 4)), float(random.integers(1, 4))
    decades = 2.5 if settings == "extreme" else 0.7
    return 10 ** random.uniform(-decades, decades), 10 ** random.uniform(-decades, decades)


def _features(kind: str, n: int, k: int, h: int, random: np.random.Generator) -> Array:
    """The training rows, then the held-out ones."""
    phi = random.standard_normal((n + h, k))
    if kind == "indicators":
        return (phi > 0.3).astype(float)
    if kind == "offset":
        return phi + 3
    if kind == "uneven":
        return phi * 10 ** random.uniform(-3, 0.5, k)
    if kind in ("deficient", "ill-conditioned"):
        rotation = np.linalg.qr(random.standard_normal((k, k))).Q
        spectrum = (
            np.arange(k) <= k // 2 - 1 if kind == "deficient" else np.logspace(0, -random.uniform(3, 9), k)
        )
        # Only the training rows lose rank, so that the held-out risk sees what training cannot.
        phi[:n] = (phi[:n] * spectrum) @ rotation
    if kind == "holes":
        phi[:n, random.integers(k)] = 0
        phi[random.integers(n)] = 0
        phi[n + random.integers(h)] = 0
        phi[random.integers(n)] = phi[0]
    return phi
