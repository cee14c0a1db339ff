"""The development tasks: data and a target, without hyperparameters."""

from dataclasses import dataclass, replace

import numpy as np

from gateclock.models.gated.problem import require_size
from gateclock.support.arrays import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    phi_train: Array
    y_train: Array
    phi_heldout: Array
    y_heldout: Array
    theta: Array | None

    @classmethod
    def in_span(cls, phi_train: Array, phi_heldout: Array, theta: Array) -> Task:
        return cls(
            phi_train=phi_train,
            y_train=phi_train @ theta,
            phi_heldout=phi_heldout,
            y_heldout=phi_heldout @ theta,
            theta=theta,
        )

    def scaled(self, factor: float) -> Task:
        if factor == 1:
            return self
        if self.theta is not None:
            return Task.in_span(self.phi_train, self.phi_heldout, factor * self.theta)
        return replace(self, y_train=factor * self.y_train, y_heldout=factor * self.y_heldout)


def scalar() -> Task:
    """One RMS-one mode: K = 1, G = 1, theta = 1."""
    return Task.in_span(np.ones((1, 1)), np.ones((1, 1)), np.ones(1))


def dense(n: int, k: int, seed: int) -> Task:
    """Gaussian features and a teacher in a random direction, of RMS one on the n training rows."""
    require_size("the task", n, k)
    # The legacy generator is the one whose stream NumPy promises never to change.
    random = np.random.RandomState(seed)
    phi_train, phi_heldout = random.standard_normal((2, n, k))
    direction = random.standard_normal(k)
    return Task.in_span(phi_train, phi_heldout, direction / np.sqrt(np.mean((phi_train @ direction) ** 2)))


def sign(n: int, k: int, seed: int) -> Task:
    """The sign of the dense teacher: the paper's negative control, out of span."""
    teacher = dense(n, k, seed)
    y_train, y_heldout = np.copysign(1.0, teacher.y_train), np.copysign(1.0, teacher.y_heldout)
    return replace(teacher, y_train=y_train, y_heldout=y_heldout, theta=None)
