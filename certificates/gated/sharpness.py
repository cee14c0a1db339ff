"""The proved sharpness of one problem at its fixed point and at its start, and which steps they allow."""

import copy
import math
import sys
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from gateclock.certificates.gated.criteria import PAPER_LIMIT, STABLE_LIMIT
from gateclock.certificates.gated.definite import least_sign
from gateclock.certificates.gated.enclosure import Enclosure, enclose
from gateclock.certificates.gated.fixed_point import Ball, Unproved, evident_obstacle, prove_ball
from gateclock.certificates.gated.flow import resting_points
from gateclock.certificates.gated.hessian import Data, Point, start_point
from gateclock.certificates.gated.modes import Modes
from gateclock.models.gated.problem import Problem, State
from gateclock.support.arrays import Array


class Sharpness:
    """Each part is proved when it is first asked for. None is "undecided" throughout.

    `guess` is (q, z) near the minimum that is meant, where the paper's point is not the fixed point.
    """

    def __init__(self, problem: Problem, guess: Array | None = None) -> None:
        self.problem, self.guess = problem, guess
        self.zero_risk = problem.theta is not None and problem.lambda_q == 0
        self.data = Data(problem)
        self.obstacle: str | None = None

    @cached_property
    def ball(self) -> Ball | None:
        if self.zero_risk or self.guess is None:
            return None
        self.obstacle = evident_obstacle(self.problem)
        try:
            return None if self.obstacle else prove_ball(self.problem, self.data, self.guess)
        except Unproved as error:
            self.obstacle = str(error)
            return None

    @cached_property
    def at_fixed_point(self) -> Enclosure | None:
        if self.zero_risk:
            return enclose(self._zero_risk_point)
        return enclose(self.ball.centre.point, self.ball.hessian_error) if self.ball else None

    @cached_property
    def at_start(self) -> Enclosure | None:
        return enclose(*start_point(self.problem, self.data))

    @cached_property
    def definite(self) -> bool | None:
        """Whether the Hessian at the fixed point is positive definite."""
        problem = self.problem
        if not self.zero_risk:
            return True if self.ball else None
        # H = D'D / n + the decays. Without a decay, m or z can cancel a move of q; with both, only q is free.
        if problem.lambda_m == 0 or problem.lambda_z == 0 or problem.n < problem.k:
            return False
        sign = least_sign(self.data.rules)
        return None if sign is None else sign > 0

    def paper_criterion(self, eta: float) -> bool | None:
        limit = Fraction(PAPER_LIMIT) / Fraction(eta)
        below = _below(self.at_fixed_point, limit)
        if below is None and self.zero_risk:  # the Hessian is exact there, so even a tie can be decided
            point = self._zero_risk_point
            if limit == point.d:  # any coupling to the memory lifts lambda_max above d
                return not self.problem.phi_train.any() and self.problem.lambda_z <= limit
            sign = least_sign(point.pencil(limit).whole()[0]) if limit > point.d else -1
            return None if sign is None else sign >= 0
        return below

    def start_criterion(self, eta: float) -> bool | None:
        return _below(self.at_start, Fraction(STABLE_LIMIT) / Fraction(eta))

    def unstable(self, eta: float) -> bool | None:
        below = _below(self.at_fixed_point, Fraction(STABLE_LIMIT) / Fraction(eta))
        return None if below is None else not below

    def eta_max(self) -> float | None:
        """The largest double that passes at the fixed point and at the start."""
        if self.at_fixed_point is None or self.at_start is None:
            return None
        bounds = (PAPER_LIMIT, self.at_fixed_point.low), (STABLE_LIMIT, self.at_start.low)
        eta = float(
            min([Fraction(sys.float_info.max), *(Fraction(limit) / low for limit, low in bounds if low)])
        )
        for _ in range(3):  # the enclosures are far narrower than the spacing of doubles
            if eta > 0 and self.paper_criterion(eta) and self.start_criterion(eta):
                return eta
            eta = math.nextafter(eta, 0)
        return None

    @cached_property
    def _zero_risk_point(self) -> Point:
        return Point.zero_risk(self.problem, self.data)


class Minima:
    """The minima that a problem's runs lead to. Each is proved once, however many step sizes reach it."""

    def __init__(self, problem: Problem) -> None:
        self.first = Sharpness(problem)
        self._known: list[tuple[Array, Sharpness]] = []

    @np.errstate(all="ignore")
    def reached_from(self, state: State) -> Sharpness:
        """The sharpness at the minimum where the gradient flow from `state` ends, as floats find it."""
        if self.first.zero_risk:
            return self.first
        problem = replace(self.first.problem, start=state)
        modes = Modes(problem)
        guess = modes.rule_and_gate(resting_points(modes.singular, modes.cell(problem))).ravel()
        for earlier, sharpness in self._known:
            if np.linalg.norm(guess - earlier) <= 1e-7 * np.linalg.norm(earlier):
                return sharpness
        sharpness = copy.copy(self.first)  # which shares the Gram matrix, and the start's enclosure
        sharpness.guess = guess
        self._known.append((guess, sharpness))
        return sharpness


def _below(enclosure: Enclosure | None, limit: Fraction) -> bool | None:
    if enclosure is None or enclosure.low <= limit <= enclosure.high:
        return None
    return enclosure.high < limit
