"""Each claim of a step-size certificate, decided from its inputs alone. No hash is trusted or needed."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from gateclock.certificates.gated.checker.inertia import least_eigenvalue_sign
from gateclock.certificates.gated.checker.landscape import Model, Site, exact
from gateclock.certificates.gated.records import Box, GateCertificate

EXACT = "exact rationals"
BOUNDED = "rationals, with a bounded exp"
LOGIC = "consistency"


class Claim(NamedTuple):
    """`holds` is False for a claim that is false, or that could not be confirmed."""

    field: str
    statement: str
    method: str
    holds: bool


def check(certificate: GateCertificate) -> Iterator[Claim]:
    c = certificate
    if c.inputs.gate != "learned":
        said = (
            c.fixed_point,
            c.lambda_max,
            c.start_lambda_max,
            c.paper_criterion,
            c.start_criterion,
            c.unstable,
        )
        silent = all(claim is None for claim in (*said, c.definite, c.eta_max))
        holds = silent and c.verdict == "not-applicable"
        yield Claim("verdict", f"{c.verdict}, of a {c.inputs.gate} gate", LOGIC, holds)
        return
    model = Model(c.inputs)
    if c.inputs.theta is not None:
        yield Claim(
            "inputs", "y_train is Phi theta, rounded", EXACT, model.y_train_is_rounded(c.inputs.theta)
        )
    fixed, start = _fixed_point(model, c), model.start()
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
    if c.eta_max is not None:
        holds = _is_largest_step(c.eta_max, fixed, start)
        yield Claim("eta_max", f"{c.eta_max!r} is the largest step that passes", BOUNDED, holds)
    criteria = {c.paper_criterion, c.start_criterion}
    earned = "refused" if False in criteria else "undecided" if None in criteria else "certified"
    yield Claim("verdict", f"{c.verdict}, by the two criteria", LOGIC, c.verdict == earned)


def _is(site: Site | None, value: Fraction, signs: set[int]) -> bool:
    """Whether the sign of `value` - lambda_max is proved to be one of these."""
    return site is not None and site.radius <= 1 and site.compare(value) <= signs


def _fixed_point(model: Model, certificate: GateCertificate) -> Site | None:
    """The site that the certificate names, if it does hold a fixed point."""
    box, theta = certificate.fixed_point, certificate.inputs.theta
    if theta is not None and model.lambda_q == 0:
        site = model.zero_risk(theta)
        return site if box == "zero-risk" and site.gradient_squared == 0 else None
    if not isinstance(box, Box) or len(box.q) != model.k or not 0 < Fraction(box.radius) <= 1:
        return None
    # J is strongly convex on the ball, and its gradient points outward all over the boundary.
    site, curvature = model.box(box), Fraction(box.curvature)
    room = (curvature - site.drift) * site.radius - site.gradient_error
    return site if room > 0 and site.gradient_squared < room**2 and site.exceeds(curvature) else None


def _definite(model: Model) -> bool | None:
    """At the zero-risk point, H is flat along just those moves that change no output and meet no decay."""
    if model.lambda_m == 0 or model.lambda_z == 0 or model.n < model.k:
        return False
    sign = least_eigenvalue_sign(lambda: model.gram)
    return None if sign is None else sign == 1


def _is_largest_step(eta: float, fixed: Site | None, start: Site) -> bool:
    """It passes, and the next double fails or is within 1e-20 of failing."""
    if eta <= 0 or not (
        _is(fixed, Fraction(3, 2) / Fraction(eta), {0, 1}) and _is(start, 2 / Fraction(eta), {1})
    ):
        return False
    following = math.nextafter(eta, math.inf)
    if math.isinf(following):
        return True
    longer = Fraction(following) * (1 + Fraction(1, 10**20))
    return _is(fixed, Fraction(3, 2) / longer, {-1}) or _is(start, 2 / longer, {-1, 0})
