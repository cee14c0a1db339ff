"""The scoring itself. The whole score is `make mutation`."""

import pytest
from catalogue import FAULTY
from catalogue.plain import train

from gateclock.support.trees import first_difference
from mutation.mutants import mutants
from mutation.rules import RULES, random_trials
from mutation.scoring import HARNESS, false_alarm, rejections
from mutation.survivors import EQUIVALENT


@pytest.fixture(scope="module")
def made():
    return mutants()


@pytest.mark.slow
def test_operators_constants_and_names_are_mutated(made):
    assert {"memory = b + m", "b = (mu * n) ** 1.5", "b = (mu * h) ** 0.5", "dq = phi.T @ r / n"} <= set(made)


def test_mutants_that_cannot_run_are_left_out(made):
    assert "rule = phi @ m" not in made


def test_each_excused_mutant_gives_the_plain_trainers_bits(made):
    for name in EQUIVALENT:
        for problem, steps, _ in random_trials(5):
            assert first_difference(made[name]()(problem, steps), train(problem, steps)) is None, name


@pytest.mark.slow
def test_a_sample_of_the_other_mutants_is_caught(made):
    sample = [name for name in made if name not in EQUIVALENT][::25]
    assert sample and [name for name in sample if not rejections(made[name])[HARNESS]] == []


def test_the_rules_accept_the_plain_trainer_and_reject_a_gross_fault():
    assert all(passes(train) for passes in RULES.values())
    assert all(rejections(FAULTY["data_gradient_doubled"]).values())


def test_a_failure_would_be_reported_as_a_false_alarm():
    assert "single-step" in false_alarm(FAULTY["lambda_q_ignored"], seed=0)
