"""Each claim of a step-size certificate, decided from its inputs alone. No hash is trusted or needed."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from gateclock.certificates.gated.checker.inertia import least_eigenvalue_sign
from gateclock.certificates.gated.checker.landscape import ExactInputs, Site, exact
from gateclock.certificates.gated.checker.run_claims import Followed, Runs
from gateclock.certificates.gated.clock.records import PAPER, ClockProof
from gateclock.certificates.gated.records import Box, FixedPoint, StepSizeCertificate

EXACT = "exact rationals"
BOUNDED = "rationals, with a bounded exp"
REPLAYED = "a run in integers, with bounded errors"
ESTIMATED = "a float64 estimate, which is no proof"
LOGIC = "consistency"

LEADS = "the run leads to the minimum at which it is judged"


class Claim(NamedTuple):
    """`holds` is False for a claim that is false, or that could not be confirmed."""

    field: str
    statement: str
    method: str
    holds: bool


def check(certificate: StepSizeCertificate) -> Iterator[Claim]:
    """Decide the claims of a certificate.

    Args:
        certificate: Of any version. Only its inputs are taken on trust.

    Returns:
        Each claim, with how it was checked and whether it holds.
    """
    c = certificate
    if c.inputs.gate != "learned":
        yield from _ablation(c)
        return
    model = ExactInputs(c.inputs)
    if c.inputs.theta is not None:
        yield Claim(
            "inputs", "y_train is Phi theta, rounded", EXACT, model.y_train_is_rounded(c.inputs.theta)
        )
    fixed, start = _fixed_point(model, c.fixed_point), model.start()
    method = EXACT if c.fixed_point == "zero-risk" else BOUNDED
    if c.fixed_point is not None:
        yield Claim("fixed_point", f"a fixed point at {c.fixed_point_summary}", method, fixed is not None)

    for field, site, how in ("lambda_max", fixed, method), ("start_lambda_max", start, BOUNDED):
        if (bounds := getattr(c, field)) is not None:
            low, high = exact(bounds)
            holds = _is(site, low, {-1, 0}) and _is(site, high, {0, 1})
            yield Claim(field, f"in [{bounds[0]}, {bounds[1]}]", how, holds)

    eta = Fraction(c.inputs.eta)
    for field, site, how, limit, signs, words in (
        ("paper_criterion", fixed, method, Fraction(3, 2), {0, 1}, ("<= 1.5", "> 1.5")),
        ("unstable", fixed, method, Fraction(2), {-1, 0}, (">= 2", "< 2")),
        ("start_criterion", start, BOUNDED, Fraction(2), {1}, ("< 2", ">= 2")),
    ):
        if (claimed := getattr(c, field)) is not None:
            holds = _is(site, limit / eta, signs if claimed else {-1, 0, 1} - signs)
            where = "start" if site is start else "fixed point"
            yield Claim(field, f"eta lambda_max {words[not claimed]} at the {where}", how, holds)

    if c.definite is not None:
        holds = fixed is not None and c.definite is (isinstance(c.fixed_point, Box) or _definite(model))
        yield Claim("definite", f"the Hessian is {'' if c.definite else 'only semi'}definite", method, holds)
    runs = Runs(model, c)
    yield from _of_the_run(c, runs, fixed is not None, start)
    if c.eta_max is not None and c.path_proof is None:
        holds = _is_largest_step(c.eta_max, fixed, start)
        yield Claim(
            "eta_max", f"{c.eta_max!r} is the largest step that passes at both points", BOUNDED, holds
        )
    elif c.eta_max is not None and c.path_proof is not None:
        there = c.eta_max_fixed_point or c.fixed_point
        site = _fixed_point(model, there) if c.eta_max_fixed_point else fixed
        yield from _recommended(c.eta_max, c.path_proof.steps, runs, there, site, start)
    elif c.eta_max_fixed_point is not None:
        yield Claim("eta_max_fixed_point", "is where eta_max leads", LOGIC, False)
    criteria = {c.paper_criterion, c.start_criterion, c.path_criterion if c.version > 1 else True}
    earned = "refused" if False in criteria else "undecided" if None in criteria else "certified"
    scope = "the three criteria" if c.version > 1 else "the two points of version 1, and not the path"
    yield Claim("verdict", f"{c.verdict}, by {scope}", LOGIC, c.verdict == earned)


def _ablation(c: StepSizeCertificate) -> Iterator[Claim]:
    """Nothing can be proved of a gate that is not gradient descent, so nothing may be claimed."""
    remarks = {"version", "label", "verdict", "obstacle", "clock", "inputs_sha256", "inputs"}
    holds = c.verdict == "not-applicable" and all(claim is None for name, claim in c if name not in remarks)
    yield Claim("verdict", f"{c.verdict}, of a {c.inputs.gate} gate", LOGIC, holds)
    if c.clock:
        blank = ClockProof(verdict="not-applicable", steps=c.clock.steps, thresholds=c.clock.thresholds)
        yield Claim("clock", "not applicable", LOGIC, c.clock.model_copy(update={"reason": ""}) == blank)


def _of_the_run(c: StepSizeCertificate, runs: Runs, has_fixed_point: bool, start: Site) -> Iterator[Claim]:
    """The path, where it leads, and the clock."""
    proof, eta, last = c.path_proof, c.inputs.eta, -1
    # An unstable start is decided exactly, where a run's margins would leave a near tie open.
    at_once = proof is not None and proof.first_unstable == (0, 0) and _is(start, 2 / Fraction(eta), {-1, 0})
    if proof and (proof.sharpness or c.converges):
        last = proof.steps
    elif proof and proof.first_unstable and not at_once:
        last = min(proof.first_unstable[1], proof.steps)
    fixed_point, peak = c.fixed_point if has_fixed_point else None, proof.sharpness if proof else None
    run = runs.follow(eta, last, fixed_point, peak=peak, seek_trap=bool(c.converges), clock=c.clock)

    if proof and proof.sharpness:
        statement = f"the largest lambda_max of steps 0 to {proof.steps:,} is in {list(proof.sharpness)}"
        yield Claim("path_proof", statement, REPLAYED, run.path.peak_holds)
    if proof and proof.first_unstable:
        holds = at_once or run.path.first_unstable_within(proof.first_unstable)
        yield Claim("path_proof", proof.summary(eta), BOUNDED if at_once else REPLAYED, holds)
    if proof and c.path_criterion is not None:
        below = proof.sharpness is not None and Fraction(eta) * Fraction(proof.sharpness[1]) < 2
        holds = below if c.path_criterion else proof.first_unstable is not None
        statement = f"eta lambda_max {'< 2 at every' if c.path_criterion else '>= 2 at some'} step"
        yield Claim("path_criterion", statement, LOGIC, holds)
    if c.converges:
        yield Claim("converges", "the run converges to the fixed point", REPLAYED, run.converges)
    elif isinstance(fixed_point, Box):
        yield from _leads_there("fixed_point", runs, run, fixed_point, from_end=bool(c.path_criterion))
    if c.clock:
        yield _clock(c.clock, run)


def _clock(clock: ClockProof, run: Followed) -> Claim:
    # The stored reason is free text, which nothing confirms.
    statement = clock.model_copy(update={"reason": ""}).summary().removesuffix(": ")
    if clock.thresholds != PAPER:
        statement += f"; under {clock.thresholds}, which are not the paper's"
    if run.wrong_clock:
        statement += f"; not confirmed: {', '.join(run.wrong_clock)}"
    return Claim("clock", statement, REPLAYED, not run.wrong_clock)


def _recommended(
    eta: float, steps: int, runs: Runs, fixed_point: FixedPoint | None, site: Site | None, start: Site
) -> Iterator[Claim]:
    """Every criterion again, at the step that the certificate recommends."""
    run = runs.follow(eta, steps, fixed_point) if _passes_both(eta, site, start) else None
    yield Claim("eta_max", f"{eta!r} meets all three criteria", REPLAYED, run is not None and run.path.stable)
    if run and run.path.stable and isinstance(fixed_point, Box):
        yield from _leads_there("eta_max", runs, run, fixed_point, from_end=True)


def _leads_there(field: str, runs: Runs, run: Followed, ball: Box, *, from_end: bool) -> Iterator[Claim]:
    """A flow that never rests shows nothing either way, and `verify` then lists this as not rechecked."""
    leads = run.converges or runs.flows_to(ball, run.path.end if from_end else None)
    if leads is not None:
        yield Claim(field, LEADS, REPLAYED if run.converges else ESTIMATED, leads)


def _passes_both(eta: float, fixed: Site | None, start: Site) -> bool:
    return (
        eta > 0 and _is(fixed, Fraction(3, 2) / Fraction(eta), {0, 1}) and _is(start, 2 / Fraction(eta), {1})
    )


def _is(site: Site | None, value: Fraction, signs: set[int]) -> bool:
    """Whether the sign of `value` - lambda_max is proved to be one of these."""
    return site is not None and site.radius <= 1 and site.compare(value) <= signs


def _fixed_point(model: ExactInputs, box: FixedPoint | None) -> Site | None:
    """The site that a certificate names, if it does hold a fixed point."""
    theta = model.inputs.theta
    if theta is not None and model.lambda_q == 0:
        site = model.zero_risk(theta)
        return site if box == "zero-risk" and site.gradient_squared == 0 else None
    if not isinstance(box, Box) or len(box.q) != model.k or not 0 < Fraction(box.radius) <= 1:
        return None
    # J is strongly convex on the ball, and its gradient points outward all over the boundary.
    site, curvature = model.box(box), Fraction(box.curvature)
    room = (curvature - site.drift) * site.radius - site.gradient_error
    return site if room > 0 and site.gradient_squared < room**2 and site.exceeds(curvature) else None


def _definite(model: ExactInputs) -> bool | None:
    """At the zero-risk point, H is flat along just those moves that change no output and meet no decay."""
    if model.lambda_m == 0 or model.lambda_z == 0 or model.n < model.k:
        return False
    sign = least_eigenvalue_sign(lambda: model.gram)
    return None if sign is None else sign == 1


def _is_largest_step(eta: float, fixed: Site | None, start: Site) -> bool:
    """It passes, and the next double fails or is within 1e-20 of failing."""
    if not _passes_both(eta, fixed, start):
        return False
    following = math.nextafter(eta, math.inf)
    if math.isinf(following):
        return True
    longer = Fraction(following) * (1 + Fraction(1, 10**20))
    return _is(fixed, Fraction(3, 2) / longer, {-1}) or _is(start, 2 / longer, {-1, 0})
