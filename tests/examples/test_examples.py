"""The examples, run through the command line as their docstrings say."""

import shlex
from pathlib import Path

import pytest
from mutation.rules import RULES

from gateclock.support.loading import load_engine

EXAMPLES = Path(__file__).parents[2] / "examples"
LOGISTIC = ("--model", f"{EXAMPLES}/logistic/model.py:MODEL")


@pytest.fixture
def gateclock(python):
    return lambda *arguments: python("-m", "gateclock", *arguments, "--json")


def failures(ended):
    return [result["failure"] for result in ended.json["results"] if result["failure"]]


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("file", ["jax_engine.py", "torch_float32.py"])
def test_a_correct_example_passes(gateclock, file):
    ended = gateclock("check", f"{EXAMPLES / file}:train")
    assert (ended.code, ended.json["verdict"]) == (0, "pass"), ended.err


def test_the_broken_example_passes_every_fixed_tolerance():
    engine = load_engine(f"{EXAMPLES}/subtly_broken.py:train", {})
    assert all(passes(engine) for passes in RULES.values())


@pytest.mark.slow
def test_the_broken_example_fails_and_its_gate_is_blamed(gateclock):
    ended = gateclock("check", f"{EXAMPLES}/subtly_broken.py:train")
    assert (ended.code, ended.json["verdict"]) == (1, "fail")
    assert "sigmoid" in failures(ended)[0]["cause"]


@pytest.mark.slow
def test_a_users_model_passes_its_correct_engine(gateclock):
    ended = gateclock("check", f"{EXAMPLES}/logistic/trainers.py:train", *LOGISTIC)
    assert (ended.code, ended.json["verdict"]) == (0, "pass"), ended.err


@pytest.mark.slow
def test_a_users_model_catches_its_own_fault_and_replays_it(gateclock):
    ended = gateclock("check", f"{EXAMPLES}/logistic/trainers.py:momentum_in_float32", *LOGISTIC)
    assert (ended.code, ended.json["verdict"]) == (1, "fail")
    failure, again = failures(ended)
    assert (failure["property"], again["property"]) == ("short runs", "repeated-calls")
    assert "float32" in failure["cause"]
    assert gateclock(*shlex.split(failure["replay"])[1:]).json["verdict"] == "fail"
    mended = gateclock("replay", failure["case_file"], f"{EXAMPLES}/logistic/trainers.py:train", *LOGISTIC)
    assert (mended.code, mended.json["verdict"]) == (0, "pass")
