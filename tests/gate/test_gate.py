import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import gateclock
from gate.references import assert_encloses, flint_sharpness, random_problem
from gateclock.certificates.gated import quick_verdict
from gateclock.certificates.gated.checker.claims import check
from gateclock.certificates.gated.flow import resting_points
from gateclock.certificates.gated.margins import fixed_point_radius
from gateclock.certificates.gated.modes import Modes
from gateclock.certificates.gated.quick_verdict import step_size_verdict, two_point_verdicts
from gateclock.certificates.gated.sharpness import Minima
from gateclock.certificates.gated.step_size import certify_problem
from gateclock.engines.gated.modal import modal
from gateclock.models.gated import tasks
from gateclock.models.gated.runs import Run


def certified(problem, steps=20):
    """Its certificate, which the checker and the quick gate must agree with. test_path.py has long runs."""
    certificate = certify_problem(problem, label="case", steps=steps)
    assert [claim for claim in check(certificate) if not claim.holds] == []
    assert step_size_verdict(problem, steps) == certificate.verdict
    return certificate


def of(name="p1", **keys):
    return certified(gateclock.problem(name, **keys))


def test_the_scalar_enclosure_has_the_known_digits():
    for bound in of().lambda_max:
        assert abs(Fraction(bound) - Fraction("64.53972883117775750896499")) < Fraction(1, 10**22)


@pytest.mark.parametrize("task", ["scalar", "dense"])
@pytest.mark.parametrize(("profile", "sharpness"), [("p1", 1.291), ("p2", 1.293), ("p3", 1.141)])
def test_the_profiles_are_certified(profile, sharpness, task):
    certificate = of(profile, task=task)
    assert (certificate.verdict, certificate.definite) == ("certified", True)
    assert certificate.eta_lambda_max == pytest.approx(sharpness, abs=1e-3)
    assert "past the run's last step" in certificate.notes[0]


def test_a_refusal_says_whether_the_step_is_even_stable():
    beyond, between = of("dev"), of(eta=0.025)
    assert (beyond.verdict, beyond.unstable, between.verdict, between.unstable) == (
        "refused",
        True,
        "refused",
        False,
    )
    assert "6.454" in beyond.summary()
    assert repr(beyond.eta_max) in beyond.summary()
    assert beyond.inputs.eta == 0.1


def test_a_sharp_start_is_refused_although_the_papers_criterion_holds():
    certificate = of(mu=200, eta=0.013)
    assert (certificate.verdict, certificate.paper_criterion, certificate.start_criterion) == (
        "refused",
        True,
        False,
    )


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"task": "dense"}, {"lambda_q": 1e-4}, {"task": "sign"}])
def test_where_the_fixed_point_binds_eta_max_is_the_last_double_that_passes(keys):
    largest = of(**keys).eta_max
    assert of(**keys, eta=largest).verdict == "certified"
    assert of(**keys, eta=math.nextafter(largest, 1)).verdict == "refused"


def test_where_the_start_binds_eta_max_leaves_room_for_the_paths_proof():
    largest = of(mu=200).eta_max
    assert [of(mu=200, eta=share * largest).verdict for share in (1, 1.02)] == ["certified", "refused"]


def test_an_exact_tie_passes_and_anything_above_it_does_not():
    tie = {"beta": 2, "eta": 1, "lambda_m": 0}  # lambda_max = 1/4 + 1/4 + 1
    assert of(**tie, lambda_z=0).verdict == "certified"
    assert of(**tie, lambda_z=5e-324).verdict == "refused"


def test_a_tie_with_the_memorys_own_curvature_is_decided():
    problem = gateclock.problem("p1", lambda_m=0.5, eta=2, z0=0, beta=1e-9)  # d = 1/4 + 1/2
    assert certified(problem).paper_criterion is False
    assert (
        certified(replace(problem, phi_train=np.zeros((1, 1)), y_train=np.zeros(1))).paper_criterion is True
    )


def test_a_start_too_near_its_limit_is_undecided():
    certificate = of(mu=2, eta=1, lambda_m=0, beta=1, z0=-800)
    assert (certificate.verdict, certificate.paper_criterion, certificate.start_criterion) == (
        "undecided",
        True,
        None,
    )


@pytest.mark.parametrize("keys", [{"lambda_m": 0}, {"lambda_z": 0}, {"task": "dense", "n": 4}])
def test_a_semidefinite_hessian_is_said_to_be_so(keys):
    certificate = of(**keys)
    assert (certificate.verdict, certificate.definite) == ("certified", False)
    assert "only semidefinite" in certificate.notes[1]


def test_a_continuum_of_fixed_points_is_said_to_hold_sharper_ones():
    problem = gateclock.problem("p1", lambda_m=0, q0=5)
    certificate, end = certified(problem), modal(replace(problem, eta=0.002), 1_000_000).final
    assert (certificate.verdict, certified(replace(problem, start=end)).start_criterion) == (
        "certified",
        False,
    )
    assert "may approach another" in certificate.notes[2]


def test_a_start_flatter_than_the_working_precision_is_confirmed():
    problem = gateclock.problem("p1", lambda_m=0, lambda_z=0, z0=1000)
    certificate = certified(replace(problem, phi_train=np.zeros((1, 1)), y_train=np.zeros(1)))
    assert (certificate.verdict, certificate.start_lambda_max[0]) == ("certified", "0")


@pytest.mark.parametrize("beta", [1e30, 1e45, 1e54])  # up to where the quick gate stops deciding
def test_a_start_with_a_vast_negative_curvature_is_enclosed(beta):
    certificate = of(p=7, beta=beta, q0=1, z0=0, eta=1e-95)
    assert (certificate.start_criterion, certificate.start_lambda_max is None) == (True, False)


def test_one_bit_of_rank_makes_the_hessian_definite():
    for corner, definite in (1.0, False), (math.nextafter(1, 2), True):
        phi = np.array([[1, 1], [1, corner]])
        assert certified(Run().problem(tasks.Task.in_span(phi, phi, np.ones(2)))).definite is definite


@pytest.mark.parametrize("gate", ["frozen", "decay-only"])
def test_an_ablation_is_not_applicable(gate):
    certificate = of(gate=gate)
    assert (certificate.verdict, certificate.lambda_max, certificate.eta_max) == (
        "not-applicable",
        None,
        None,
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_enclosures_hold_flints_eigenvalue(seed):
    problem = random_problem(seed, in_span=seed % 3 < 2, lambda_q=0.003 * (seed % 3 > 0))
    certificate = certified(problem)
    assert_encloses(certificate.start_lambda_max, flint_sharpness(problem, "start"))
    assert_encloses(certificate.lambda_max, flint_sharpness(problem, certificate.fixed_point))


@pytest.mark.slow
@pytest.mark.parametrize("scale", [0, 1e-12, 1e-3])
def test_top_eigenvalues_closer_than_float64_resolves_are_told_apart(scale):
    phi = 3 * np.linalg.qr(np.random.default_rng(0).standard_normal((7, 5)))[0]
    problem = Run().problem(tasks.Task.in_span(phi, phi, np.full(5, scale)))
    assert_encloses(certified(problem).lambda_max, flint_sharpness(problem, "zero-risk"))


def test_the_registrys_largest_size_is_enclosed_narrowly():
    low, high = map(Fraction, of(task="dense", n=648, k=36).lambda_max)
    assert 0 < high - low < high / 10**20


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"lambda_q": 1e-4},
        {"lambda_q": 0.01},
        {"task": "sign", "n": 20, "k": 3, "target_scale": 0.3},
        {"task": "dense", "lambda_q": 1e-3, "p": 2, "beta": 8},
        {"lambda_q": 3e-3, "lambda_z": 0.002},
        {"lambda_q": 3e-3, "lambda_z": 0.002, "q0": 1, "z0": 1},
    ],
)
def test_the_box_is_where_the_run_ends(keys):
    problem = gateclock.problem("p1", **keys)
    box, end = certified(problem).fixed_point, modal(problem, 4_000_000).final
    assert [*map(float, box.q), float(box.z)] == pytest.approx([*end.q, end.z], abs=1e-4)
    assert Fraction(box.radius) < 1e-25


def test_the_start_chooses_between_two_minima():
    keys = {"lambda_q": 3e-3, "lambda_z": 0.002}
    assert float(of(**keys).fixed_point.z) < 0 < float(of(**keys, q0=1, z0=1).fixed_point.z)


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"task": "sign", "lambda_m": 0}, "not isolated"),
        ({"task": "sign", "n": 4}, "not isolated"),
        ({"task": "sign", "lambda_z": 0}, "nothing holds the gate"),
        ({"lambda_q": 0.1, "lambda_z": 0}, "may drift"),
        ({"lambda_q": 0.1, "target_scale": 1e300, "z0": -1000}, "the gradient flow|scales"),
    ],
)
def test_without_a_proved_fixed_point_the_verdict_is_undecided_with_the_reason(keys, why):
    certificate = of(**keys)
    assert (certificate.verdict, certificate.lambda_max, certificate.eta_max) == ("undecided", None, None)
    assert any(words in certificate.summary() for words in why.split("|"))


def test_a_failed_start_refuses_even_without_a_fixed_point():
    assert of(task="sign", lambda_m=0, eta=3).verdict == "refused"


@pytest.mark.slow
@pytest.mark.parametrize("value", [5e-324, 1e-30, 1e30, 1.7e308])
@pytest.mark.parametrize(
    "key", ["beta", "mu", "eta", "lambda_q", "lambda_m", "lambda_z", "z0", "target_scale"]
)
def test_extreme_settings_give_true_claims(key, value):
    assert of(**{key: value}).summary().startswith("case: ")


@pytest.mark.parametrize("task", [tasks.scalar(), tasks.dense(9, 3, 0), tasks.sign(9, 3, 0)])
def test_many_cells_get_the_verdicts_of_each_alone_without_high_precision(task, monkeypatch):
    varied = [
        {},
        {"lambda_q": 1e-3},
        {"p": 2, "beta": 8, "q0": 0.3, "z0": -0.1},
        {"target_scale": -0.7},
        {"mu": 200},
    ]
    runs, expected = [Run(gate="frozen")], ["not-applicable"]
    for keys in varied:
        problem = Run(**keys).problem(task)
        largest = Minima(problem).reached_from(problem.start).eta_max()
        runs += [Run(**keys, eta=0.98 * largest), Run(**keys, eta=1.02 * largest)]
        expected += ["certified", "refused"]
    monkeypatch.setattr(quick_verdict, "_ENTRIES", 20)
    monkeypatch.delattr(quick_verdict, "_exactly")
    assert two_point_verdicts(task, runs) == expected


@pytest.mark.parametrize("lambda_q", [0, 1e-3])
def test_cells_at_every_distance_from_the_boundary_fall_on_the_right_side(lambda_q):
    task, run = tasks.dense(9, 3, 1), Run(lambda_q=lambda_q, target_scale=1.1)
    largest = certify_problem(run.problem(task), label="", steps=0).eta_max
    runs = [
        replace(run, eta=largest * (1 + side * 10.0**-digits))
        for digits in range(1, 16, 2)
        for side in (-1, 1)
    ]
    assert two_point_verdicts(task, runs) == ["certified", "refused"] * 8


@pytest.mark.parametrize("seed", range(6))
def test_the_quick_gates_ball_holds_the_fixed_point_from_any_centre(seed):
    problem = random_problem(seed, in_span=seed % 2, lambda_q=0.02)
    box, modes = certify_problem(problem, label="", steps=0).fixed_point, Modes(problem)
    ends = resting_points(modes.singular, modes.cell(problem)).only([0] * 300)
    random, lengths = np.random.default_rng(seed), np.geomspace(1e-14, 1, 300)
    q, m, z = (x + lengths * random.standard_normal(x.shape) for x in (ends.q, ends.m, ends.z))
    q[-2:] = 0
    moved = ends._replace(q=q, m=m, z=z)
    radius = fixed_point_radius(modes, moved)
    misses = modes.rule_and_gate(moved) - np.array([*box.q, box.z], float)
    misses[:, -1] *= problem.p * problem.beta
    assert (np.hypot(np.linalg.norm(misses, axis=1), np.linalg.norm(m - ends.m, axis=0)) < radius).all()
    assert np.isfinite(radius[[0, -1]]).tolist() == [True, False]


@pytest.mark.slow
def test_the_quick_gate_is_light_to_import(python):
    ended = python(
        "-c",
        "import sys, gateclock; from gateclock.certificates.gated.quick_verdict import step_size_verdict\n"
        "print(step_size_verdict(gateclock.problem('p1'), 10), "
        "{'sympy', 'mpmath', 'torch'} & set(sys.modules))",
    )
    assert ended.out == "certified set()\n"
