"""What a pass of a pair says, what is not a pass, and what is refused."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

import gateclock
from gateclock import InputError
from gateclock.properties.pair.allowances import Allowance, margin
from gateclock.properties.pair.baseline import CallBaseline
from gateclock.properties.pair.domains import Domain, domain_of
from gateclock.properties.pair.judgement import EXCUSED


def rows(n=4, d=16):
    return (torch.randn(n, d),)


def total(x):
    return x.square().sum(-1)


def dotted(x):
    return torch.einsum("nd,nd->n", x, x)


def in_numpy(x):
    return np.square(x.numpy()).sum(-1)


@pytest.mark.parametrize("candidate", [dotted, in_numpy])
def test_the_reported_sensitivity_is_seen_and_a_tenth_of_it_is_not(checked, candidate):
    result = checked("example", candidate, total, rows)
    least = result.sensitivity["result"]
    for error, status in ((1.1 * least, "fail"), (least / 10, "pass")):
        assert checked("example", lambda x, e=error: candidate(x) * (1 + e), total, rows).status == status
    assert any("outside torch" in note for note in result.not_checked) == (candidate is in_numpy)


@pytest.mark.slow
def test_a_result_that_is_mostly_undecided_does_not_pass():
    def chaotic(x):
        y = x.sigmoid()
        for _ in range(60):
            y = 3.99 * y * (1 - y)
        return x + 1, y

    report = gateclock.check(lambda x: chaotic(x), reference=chaotic, inputs=rows(), pin=["x"])
    assert report.verdict == "inconclusive" and "no case decided result[1]" in report.reason
    assert "50 % of the example's entries were undecided" in str(report)


def test_a_pass_lists_what_it_left_out(checked):
    layer = torch.nn.Linear(16, 2)

    def inputs(n=4, d=16):
        return torch.randn(n, d, requires_grad=True), 1

    result = checked(
        "example",
        lambda x, axis: layer(x).sum(axis),
        lambda x, axis: layer(x).sum(axis) + 0,
        inputs,
        pin=["d"],
    )
    assert result.not_checked == [
        "other values, and the gradients, of the tensors that the reference holds itself",
        "second derivatives",
        "sizes above n = 4099",
        "values of d, axis other than those that `inputs` gives",
    ]


@pytest.mark.slow
def test_a_check_leaves_a_modules_statistics_and_gradients_as_they_were():
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    model[0].bias.grad = torch.ones(2)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    example = torch.randn(5, 3, requires_grad=True)
    assert gateclock.check(lambda x: model[1](model[0](x)), reference=model, inputs=example)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model[0].weight.grad is None and model[0].bias.grad.equal(torch.ones(2))


def test_a_long_double_result_stands_for_float64(checked):
    def precise(x):
        return np.square(x.numpy().astype(np.longdouble)).sum(-1)

    assert checked("example", precise, total, [rows()[0].double()]).status == "pass"


def test_rejected_cases_are_dropped_and_counted(checked):
    def paired(x):
        return x.view(-1, 2).sum(-1)

    result = checked("sizes", lambda x: x[::2] + x[1::2], paired, lambda n=8: (torch.randn(n),))
    assert result.status == "pass" and result.dropped > 0 and result.cases > 0


def test_a_size_can_be_pinned_given_a_strategy_or_declared_away(checked):
    def aligned(x):
        assert x.shape[1] % 16 == 0
        return dotted(x)

    assert checked("sizes", aligned, total, rows).status == "fail"
    assert checked("sizes", aligned, total, rows, pin=["d"]).status == "pass"
    widths = st.integers(1, 8).map(lambda k: 16 * k)
    assert checked("sizes", aligned, total, rows, vary={"d": widths}).status == "pass"
    wide_fails = checked("sizes", lambda x: total(x[:, :64]), total, lambda d=widths: rows(4, d))
    assert wide_fails.status == "fail"
    declared = gateclock.declare(only={"widths that 16 divides": lambda x: x.shape[1] % 16 == 0})(aligned)
    result = checked("sizes", declared, total, rows)
    assert result.status == "pass" and "widths that 16 divides" in next(iter(result.declined))


def test_a_pinned_argument_keeps_its_values(checked):
    def clipped(x):
        return total(x.clamp(-10, 10))

    assert checked("values", clipped, total, rows).status == "fail"
    assert checked("values", clipped, total, rows, pin=["x"]).status == "not applicable"


@pytest.mark.parametrize(
    ("name", "value", "domain"),
    [
        ("x", torch.linspace(-1, 2, 12).view(3, 4), Domain.SIGNED),
        ("v", torch.linspace(0.1, 2, 12), Domain.POSITIVE),
        ("target", torch.linspace(-1, 2, 12).view(3, 4).softmax(-1), Domain.RELATED),
        ("labels", torch.tensor([3, -100, 1, 3]), Domain.LABELS),
        ("order", torch.tensor([3, 0, 5, 1, 7, 2, 6, 4]), Domain.FIXED),
        ("offsets", torch.tensor([0, 3, 4, 9]), Domain.FIXED),
        ("mask", torch.ones(4, 4).tril(), Domain.FIXED),
        ("mask", torch.tensor([[True, True, False], [True, False, False]]), Domain.PADDING),
        ("weight", torch.ones(5), Domain.UNIFORM),
        ("dropout", 0.0, Domain.FIXED),
        ("state['step']", 3, Domain.COUNT),
    ],
)
def test_what_an_example_shows_of_a_domain(name, value, domain):
    assert domain_of(name, value) is domain


def test_the_margin_covers_normal_errors_as_often_as_it_claims():
    random, runs = np.random.default_rng(0), 3
    # With a fraction of an entry, the chance that is asked for is large enough to count.
    factor, wanted = margin(runs, 1) * (1e-4 / 200 / 1e-3) ** (1 / runs), 1e-3
    largest = np.abs(random.normal(size=(runs, 400_000))).max(0)
    assert wanted / 2 < np.mean(np.abs(random.normal(size=400_000)) > factor * largest) < 1.2 * wanted


def test_a_check_leaves_the_callers_random_numbers_and_example_alone(checked):
    example = rows()
    kept, state = example[0].clone(), torch.get_rng_state()
    assert checked("values", lambda x: x.div_(2), lambda x: x.mul_(0.5), example).status == "pass"
    assert example[0].equal(kept) and torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    ("reference", "inputs", "words"),
    [
        (lambda x: torch.from_numpy(in_numpy(x)), rows, "must compute with torch"),
        (in_numpy, rows, "must compute with torch"),
        (lambda x: total(x) + np.random.default_rng().random(), rows, "not repeatable"),
        (lambda x: x @ x, rows, "the reference raised RuntimeError on the example"),
        (lambda x: None, rows, "nothing to compare"),
        (lambda x: torch.nn.Identity(), rows, "is a Identity"),
        (total, lambda: 1 / 0, "inputs raised ZeroDivisionError"),
        (total, (torch.nn.Identity(),), "functional_call"),
        (total, (torch.zeros(1).expand(10**9),), "above the limit of 250,000,000"),
        (dotted, rows, "cannot be checked against itself"),
    ],
)
def test_a_pair_that_cannot_be_checked_is_refused_in_one_line(reference, inputs, words):
    with pytest.raises(InputError, match=words) as refusal:
        gateclock.check(dotted, reference=reference, inputs=inputs)
    assert "\n" not in str(refusal.value)


def test_an_overflow_is_excused_only_where_the_reference_nears_one(checked, monkeypatch):
    def inputs():
        return ((10 * torch.randn(4, 16)).half(),)

    def through(factor):
        return lambda x: (factor * x).square() / factor**2

    assert checked("values", through(2), torch.square, inputs).status == "pass"
    assert checked("values", through(64), torch.square, inputs).failure.kind == "nonfinite"
    monkeypatch.setattr(CallBaseline, "nears_overflow", False)
    assert checked("values", through(2), torch.square, inputs).failure.kind == "nonfinite"


@pytest.mark.parametrize(("entries", "gap", "is_excused"), [(2, 1.0, True), (6, 1.0, False), (1, 1.5, False)])
def test_a_flip_is_excused_only_where_noise_flips_many_more_as_far(entries, gap, is_excused):
    centre = torch.full((100,), 10.0)
    flipped, got = centre.clone(), centre.clone()
    flipped[:40] += 1
    got[-entries:] += gap
    allowance = Allowance({"step": centre}, lambda _: ({"step": flipped}, 2.0), 4, lambda _: 1e-6)
    (worst,) = allowance.worst({"step": got})
    assert worst.ratio > 1 and allowance.is_like_its_neighbours(worst, got) == is_excused


def test_a_pass_says_where_a_relation_kept_it_from_float64(checked):
    def inputs():
        return torch.randn(4, 16), torch.randn(4, 16).softmax(-1)

    result = checked("values", lambda x, p: (p * x).sum(-1), lambda x, p: (x * p).sum(-1), inputs)
    assert result.status == "pass" and any("magnify the rounding in p" in one for one in result.not_checked)


def adam_inputs(n=6, d=16):
    return torch.randn(d), torch.randn(n, d), torch.randn(d)


def adam_step(w, x, m, gradient=lambda x: (x - x.mean(0)).sum(0)):
    """At beta2 = 0. A quarter of the gradient is zero but for its rounding, as a centred bias's is."""
    g = gradient(x) + x[0] * (torch.arange(len(w)) % 4 > 0)
    return w - 1e-3 * (0.9 * m + 0.1 * g) / (g.abs() + 1e-12)


def regrouped_step(w, x, m):
    return adam_step(w, x, m, lambda x: x.sum(0) - len(x) * x.mean(0))


def test_a_divisor_that_rounding_cancels_to_zero_is_not_blamed(checked):
    result = checked("values", regrouped_step, adam_step, adam_inputs)
    assert not result.failure and EXCUSED in result.not_checked
    assert checked("values", lambda w, x, m: regrouped_step(w, x, 1.01 * m), adam_step, adam_inputs).failure


def test_a_division_by_an_exact_zero_that_the_reference_guards_is_still_compared(checked):
    def zero_row(n=4, d=16):
        return ((torch.randn(n, d) * (torch.arange(n) > 0)[:, None]).requires_grad_(),)

    def unit_rows(x):
        return x / x.norm(dim=-1, keepdim=True).clamp_min(1e-6)

    def root_first(x):
        return x / x.square().sum(-1, keepdim=True).sqrt().clamp_min(1e-6)

    assert "holds nan" in checked("example", root_first, unit_rows, zero_row).failure.message


def test_a_pole_that_reaches_every_entry_excuses_none(checked):
    def spread(w, x, m, error=0.0):
        g = (x - x.mean(0)).sum(0)[:1]
        return w * (1 + error) + 1e-9 * (g / (g.abs() + 1e-12)).sum()

    assert checked("example", lambda w, x, m: spread(w, x, m, 1e-2), spread, adam_inputs).failure


def test_an_annotation_may_name_what_only_a_type_checker_imports(checked):
    def inputs(n: Size = 4) -> Rows:  # noqa: F821
        return rows(n)

    def annotated(x: Rows):  # noqa: F821
        return total(x)

    def sgd(params: Rows, lr=0.1):  # noqa: F821
        return torch.optim.SGD(params, lr)

    assert checked("sizes", dotted, annotated, inputs).status == "pass"
    assert checked("scheduler", sgd, torch.optim.SGD, None).status == "pass"


def test_a_pole_does_not_excuse_the_nan_of_a_missing_clamp(checked):
    def inputs(n=64):
        a, b = torch.randn(2, n)
        return a, torch.cat([b[:-1], a[-1:]])

    def ratio(a, b, least=1e-12):
        return (a - b) / (a.exp() - b.exp()).abs().clamp_min(least)

    assert checked("example", lambda a, b: ratio(a, b, 0), ratio, inputs).failure.kind == "nonfinite"


@pytest.mark.slow
def test_the_shortest_fuzz_tries_what_a_check_does_and_lists_nothing_false():
    fuzzed = gateclock.fuzz(lambda x: dotted(x) * (len(x) > 1), reference=total, inputs=rows, seconds=1e-3)
    assert "sizes" in {failure.property for failure in fuzzed.failures}
    assert not [note for note in fuzzed.not_checked if "no sizes" in note or "no argument" in note]


def test_a_check_makes_its_own_tensors_whatever_the_default_device(checked):
    """The meta device stands in for a GPU: any tensor of the harness's that lands there has no values."""

    def inputs(n=4, d=8):
        return torch.randn(n, d, device="cpu", requires_grad=True), torch.arange(n, device="cpu") % 2

    def masked(x, mask):
        return x.softmax(-1) * mask[:, None]

    def logged(x, mask):
        return x.log_softmax(-1).exp() * mask[:, None]

    with torch.device("meta"):
        assert [checked(name, logged, masked, inputs).status for name in ("values", "held-out")] == [
            "pass"
        ] * 2
        assert (
            checked("resume", partial(torch.optim.SGD, foreach=True), torch.optim.SGD, None).status == "pass"
        )
