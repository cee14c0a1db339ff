"""What is particular to the autograd engine. The equivalence checks cover what every engine must do."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest
import torch

from gateclock.engines.gated import autograd as module
from gateclock.engines.gated.autograd import autograd, autograd_batch
from gateclock.engines.gated.autograd_tape import Tape
from gateclock.engines.gated.reduced import reduced
from gateclock.models.gated import tasks
from gateclock.models.gated.problem import GATES, State
from gateclock.models.gated.runs import Run
from gateclock.support.trees import first_difference, leaves


def problem(n=21, k=5, **keys):
    keys = {"p": 2, "beta": 3, "mu": 0.7, "lambda_q": 0.02, "q0": 0.3, "z0": -0.2} | keys
    return Run(**keys).problem(tasks.dense(n, k, 1))


def assert_close(one, other, tolerance):
    for (name, ours), (_, theirs) in zip(leaves(one), leaves(other), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=name)


class Untaped:
    """Calls the step afresh each time, so that autograd builds and walks a new graph."""

    def __init__(self, function, variable):
        self.call = lambda: function(variable)
        self.results = [result.detach() for result in self.call()]

    def play(self):
        with torch.inference_mode(False), torch.enable_grad():
            fresh = self.call()
        for result, value in zip(self.results, fresh, strict=True):
            result.copy_(value)


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (130, 17)])
def test_the_tape_gives_the_bits_of_calling_autograd_at_every_step(monkeypatch, shape):
    problems = [problem(*shape, p=p, gate=gate) for p, gate in enumerate(GATES, 1)]
    taped = autograd_batch(problems, 70)
    monkeypatch.setattr(module, "Tape", Untaped)
    assert first_difference(taped, autograd_batch(problems, 70)) is None


def test_a_tape_refuses_work_in_place():
    with pytest.raises(NotImplementedError, match="in place"):
        Tape(lambda x: [torch.zeros(3).add_(x)], torch.ones(3))


def test_a_batch_may_mix_gates_and_powers_and_survives_a_diverging_member():
    problems = [problem(p=p, gate=gate) for p, gate in enumerate(GATES, 1)]
    *sound, diverged = autograd_batch([*problems, problem(eta=1e4)], 150)
    # Values are about one, and 150 contracting steps each round by some 1e-16.
    assert_close(sound, [reduced(each, 150) for each in problems], 1e-12)
    assert not np.isfinite([diverged.train_risk[-1], diverged.heldout_risk[-1]]).any()
    assert sound[2].final.z == problems[2].start.z


@pytest.mark.parametrize(("p", "logit"), [(1, -700), (3, -200), (1, -800), (2, -800), (1, 800), (512, -1)])
def test_an_extreme_gate_seeds_the_rule_to_relative_accuracy(p, logit):
    final = autograd(Run(p=p, beta=1, z0=logit).problem(tasks.scalar()), 1).final
    with mpmath.workdps(40):
        expected = float(0.02 * mpmath.sigmoid(logit) ** p)
    assert final.q[0] == pytest.approx(expected, rel=(2 * p + 4) * 2.0**-52, abs=0)
    assert np.isfinite(final.z)


@pytest.mark.parametrize("rows", [1, 5000])
def test_training_does_not_depend_on_the_heldout_rows(rows):
    given = problem()
    wrecked = replace(given, phi_heldout=np.full((rows, given.k), 1e300), y_heldout=np.ones(rows))
    one, other = autograd(given, 100), autograd(wrecked, 100)
    assert first_difference((one.train_risk, one.final), (other.train_risk, other.final)) is None


def test_a_resumed_run_has_the_bits_of_the_whole():
    whole, first = autograd(problem(), 150), autograd(problem(), 67)
    second = autograd(replace(problem(), start=first.final), 83)
    assert first_difference((whole.train_risk[67:], whole.final), (second.train_risk, second.final)) is None


@pytest.mark.parametrize("setting", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_settings_neither_matter_nor_change(setting):
    def settings():
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
        return *modes, torch.get_num_threads(), torch.get_default_dtype()

    expected, threads = autograd(problem(), 5, dtype=torch.float32), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with setting():
            before = settings()
            assert first_difference(autograd(problem(), 5, dtype=torch.float32), expected) is None
            assert settings() == before
    finally:
        torch.set_num_threads(threads)


def test_the_dtype_is_the_working_precision():
    single, double = autograd(problem(), 20, dtype=torch.float32), autograd(problem(), 20)
    assert 1e-9 < np.abs(single.train_risk - double.train_risk).max() < 1e-5


def test_no_steps_return_the_start():
    start = State(q=np.arange(5.0), m=np.linspace(-1, 1, 21), z=0.5)
    trace = autograd(replace(problem(), start=start), 0)
    assert first_difference(trace.final, start) is None
    assert trace.train_risk.shape == trace.heldout_risk.shape == (1,)
