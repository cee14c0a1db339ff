"""The seven places where the paper and the mathematics part, each shown by a computation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gateclock.certificates.gated.slow_flow import sign_of_loss_term
from gateclock.certificates.gated.step_size import certify_problem
from gateclock.engines.gated.modal import modal
from gateclock.engines.gated.reduced import reduced
from gateclock.studies.gated.predicting import Prediction, predict
from gateclock.studies.gated.reproduction.statements import (
    FITTED,
    NEARBY,
    PAPER_TOLERANCE,
    times,
    width_over_t90,
)
from gateclock.studies.gated.run_files import problem
from gateclock.studies.gated.slow_clock import approximate_clock

_PAST_THE_EDGE = 25_000  # steps of the development point: well beyond its loss of stability


@dataclass(frozen=True)
class Difference:
    """`shown` says that the computation behind `ours` came out as the text says."""

    number: int
    title: str
    paper: str
    ours: str
    shown: bool


def differences(clocks: dict[str, Prediction]) -> Iterator[Difference]:
    yield _slow_sign(clocks["development point"])
    yield _scalar_hessian()
    yield _development_point_refused()
    yield _two_widths(clocks)
    yield _late_takeover(clocks["q0 = -2"])
    yield _flat_tolerance()
    yield _local_criterion()


def _slow_sign(exact: Prediction) -> Difference:
    derived, printed = exact.approximate, approximate_clock(problem("dev"), exact.steps, exact, sign=-1.0)
    errors = [abs(clock.errors[2] or exact.steps) for clock in (derived, printed)]
    return Difference(
        1,
        "The sign of the slow equation for z",
        "Section 4 prints the loss term of dz/dtau with the factor (m_bar - q).",
        f"sympy derives (q - m_bar). At the development point that flow gives {times(derived)}, "
        f"the printed one gives {times(printed)}, and the exact clock is {times(exact)}.",
        sign_of_loss_term() == 1 and errors[0] < errors[1],
    )


def _scalar_hessian() -> Difference:
    case = problem("p1", mu=200)
    low, high = map(float, certify_problem(case, label="p1", steps=0).lambda_max or ("nan", "nan"))
    gamma, decay = 2.0**-case.p, np.diag([case.lambda_q, case.lambda_m, case.lambda_z])
    vectors = ([gamma, (1 - gamma) * factor, case.p * case.beta / 2] for factor in (1, np.sqrt(case.mu)))
    printed, mended = (float(np.linalg.eigvalsh(np.outer(v, v) + decay)[-1]) for v in vectors)
    return Difference(
        2,
        "The scalar Hessian needs mu",
        "Section 5 gives v = (gamma, 1 - gamma, p beta / 2).",
        f"The middle entry is (1 - gamma) sqrt(mu). For p1 with mu = 200, lambda_max is proved to be "
        f"{high:.4f}; that v gives {mended:.4f}, and the printed one {printed:.4f}.",
        bool(np.isclose(mended, high)) and printed < low,
    )


def _development_point_refused() -> Difference:
    case = problem("dev")
    proof = certify_problem(case, label="dev", steps=_PAST_THE_EDGE, prove=True, recommend=False)
    assert proof.clock is not None  # asked for
    first, _ = proof.clock.first_unstable or (0, 0)
    gap = np.abs(modal(case, _PAST_THE_EDGE).heldout_risk - reduced(case, _PAST_THE_EDGE).heldout_risk)
    before, after = gap[: first + 1].max(), gap.max()
    return Difference(
        3,
        "The development point fails the paper's own test of the step size",
        "Section 5 requires eta lambda_max <= 1.5.",
        f"There it is {proof.eta_lambda_max:.2f}. The run groks first; then eta times the sharpness passes "
        f"2, provably at step {proof.clock.describe('first_unstable')}. Up to that step the held-out risks "
        f"of two correct engines are within {before:.0e}; by step {_PAST_THE_EDGE:,} they part by "
        f"{after:.0e}.",
        proof.paper_criterion is False and bool(before < PAPER_TOLERANCE < after),
    )


def _two_widths(clocks: dict[str, Prediction]) -> Difference:
    published = {"gate gets decay only": FITTED["gate gets decay only"][1], "q0 = .1": NEARBY["q0 = .1"]}
    over_t90 = [round(width_over_t90(clocks[name]), 3) for name in published]
    over_d = [round(clocks[name].w or np.nan, 3) for name in published]
    return Difference(
        4,
        "Two values of W use another denominator",
        "Section 7 gives W = {} with decay only, and {} with q0 = .1.".format(*published.values()),
        "Section 6's (T90 - T10) / D gives {} and {}. (T90 - T10) / T90 gives {} and {}.".format(
            *over_d, *over_t90
        ),
        all(d != w == t90 for d, w, t90 in zip(over_d, published.values(), over_t90, strict=True)),
    )


def _late_takeover(clock: Prediction) -> Difference:
    short = predict("dev", q0=-2, steps=50_000)
    return Difference(
        5,
        "With q0 = -2 the rule does take over",
        "Section 7 says that q0 = -2 did not reach the high-rule solution.",
        f"That holds for a short horizon: at {short.steps:,} steps the category is {short.category}. "
        f"At {clock.steps:,} steps it is {clock.category}, and the clock is {times(clock)}.",
        short.t90 is None and clock.category == "genuine",
    )


def _flat_tolerance() -> Difference:
    q = float(modal(problem("p1"), 200).final.q[0])
    return Difference(
        6,
        "A flat tolerance sees little",
        "Section 7 compares its engines at atol = rtol = 2e-10.",
        f"From the registered start of p1, q is {q:.0e} after 200 steps, so an engine that never updates q "
        "would pass such a run. The checks of gateclock derive a bound for each quantity instead.",
        0 < q < PAPER_TOLERANCE,
    )


def _local_criterion() -> Difference:
    case = problem("p1", mu=200, eta=0.013)
    proof, risks = certify_problem(case, label="p1", steps=1000), modal(case, 1000).train_risk
    return Difference(
        7,
        "The paper's test of the step size is local",
        "Section 5 tests the step at the fixed point alone.",
        f"p1 with mu = 200 and eta = 0.013 passes there, at {proof.eta_lambda_max:.3f}, yet its train risk "
        f"reaches {risks.max():.1e}. Our proof also requires eta lambda_max < 2 at every step. "
        f"At the start it is {proof.start_eta_lambda_max:.2f}, so this run is {proof.verdict}.",
        proof.paper_criterion is True and proof.verdict == "refused" and bool(risks.max() > risks[0]),
    )
