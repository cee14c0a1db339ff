"""A pair through the command line, pytest, fuzzing and a notebook, on the examples."""

import shlex
import shutil
from pathlib import Path

import pytest
import torch

import gateclock
from gateclock.checking.attempts import Tally
from gateclock.checking.case_search import try_drawn
from gateclock.checking.engine_under_test import Subject, Target
from gateclock.checking.pair_options import PairOptions
from gateclock.support.loading import load

EXAMPLES = Path(__file__).parents[2] / "examples"
SIDES = "--reference", "mine.py:eager", "--inputs", "mine.py:inputs"
NO_GATECLOCK = (
    "import runpy, sys; sys.modules['gateclock'] = None; runpy.run_path(sys.argv[1], run_name='__main__')"
)


def example(file, *names):
    return [load("function", f"{EXAMPLES / file}:{name}", {}) for name in names]


@pytest.fixture
def mine(tmp_path):
    return Path(shutil.copy(EXAMPLES / "fused_kernel.py", tmp_path / "mine.py"))


@pytest.mark.slow
def test_a_failure_replays_and_its_script_needs_no_gateclock(cli, python, mine):
    ended = cli("check", "mine.py:fused_one_block", *SIDES, "--json")
    assert (ended.code, ended.json["verdict"]) == (1, "fail")
    failure = next(result["failure"] for result in ended.json["results"] if result["failure"])
    assert failure["trigger"] == "only when d > 128"
    assert "Where the error lies" in Path("reports/certificate.html").read_text()
    assert cli(*shlex.split(failure["replay"])[1:]).code == 1
    assert "--reference and --inputs" in cli("replay", failure["case_file"], "mine.py:fused").refusal()
    alone = python("-c", NO_GATECLOCK, failure["script_file"])
    assert (alone.code, alone.err) == (1, "") and "allowed gap" in alone.out
    mine.write_text(mine.read_text().replace("weight, BLOCK)", "weight, x.shape[-1])"))
    assert python("-c", NO_GATECLOCK, failure["script_file"]).code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "reference", "right", "wrong"),
    [
        ("fused_kernel.py", "eager", "fused", "fused_one_block"),
        ("gradient_accumulation.py", "whole_batch", "accumulated", "mean_of_means"),
        ("jax_port.py", "original", "ported", "ported_default_gelu"),
    ],
)
def test_each_example_is_right_once_and_wrong_once(file, reference, right, wrong):
    reference, right, wrong, inputs = example(file, reference, right, wrong, "inputs")
    failed = gateclock.check(wrong, reference=reference, inputs=inputs, fail_fast=True, explain=False)
    assert failed.verdict == "fail"
    report = gateclock.check(right, reference=reference, inputs=inputs)
    assert report and "allowances are estimates" in str(report)
    assert report._repr_html_().startswith("<iframe sandbox") and "<h1>" not in report._repr_html_()


def test_assert_close_passes_the_wrong_kernel():
    wrong, eager, inputs = example("fused_kernel.py", "fused_one_block", "eager", "inputs")
    arguments = inputs()
    torch.testing.assert_close(wrong(*arguments), eager(*arguments))


def test_a_saved_case_is_tried_on_its_own_pair_alone(checked, tmp_path):
    def inputs(n=4):
        return (torch.randn(n),)

    def root(x):
        return x.abs().sqrt()

    assert checked("example", torch.sqrt, root, inputs, out=tmp_path).status == "fail"
    assert checked("example", lambda x: x.abs() ** 0.5, root, inputs, out=tmp_path).cases == 2
    assert checked("example", lambda x: x * x, torch.square, inputs, out=tmp_path).cases == 1


def test_a_case_of_large_arguments_is_saved_as_its_recipe(checked, monkeypatch):
    monkeypatch.setattr("gateclock.support.limits.MAX_SAVED_PAIR_ENTRIES", 10)
    sides = {"reference": torch.square, "inputs": lambda n=64: (torch.randn(n),)}
    failure = checked("example", torch.abs, *sides.values()).failure
    assert failure.case.problem["call"]["arguments"] is None and failure.script is None
    assert gateclock.replay(failure.case, torch.abs, **sides).verdict == "fail"
    assert gateclock.replay(failure.case, lambda x: x * x, **sides).verdict == "pass"


@pytest.mark.slow
def test_a_short_fuzz_meets_each_property(cli, mine):
    ended = cli("fuzz", "mine.py:fused", *SIDES, "--seconds", 0.1, "--json")
    assert ended.code == 0 and len(ended.json["tried"]) == 6 and all(ended.json["tried"].values())


@pytest.mark.slow
def test_the_drawn_cases_clear_the_right_kernel_and_catch_the_wrong_one():
    right, wrong, eager, inputs = example("fused_kernel.py", "fused", "fused_one_block", "eager", "inputs")

    def failing(candidate, counts):
        with Subject(Target(candidate, PairOptions(eager, inputs))) as subject:
            drawn = [prop for prop in subject.model.properties if prop.name in counts]
            return [
                one.name
                for one in drawn
                if try_drawn(Tally(subject, one), one.cases, counts[one.name], 0, steer=True)
            ]

    assert (
        failing(right, dict.fromkeys(["sizes", "values", "strides", "repeated-calls", "held-out"], 10)) == []
    )
    assert failing(wrong, {"sizes": 200}) == ["sizes"]


@pytest.mark.slow
def test_suites_of_pairs(python, mine):
    mine.with_name("test_mine.py").write_text(
        "import gateclock, mine\n"
        "sides = dict(reference=mine.eager, inputs=mine.inputs, pin=['n'])\n"
        "test_wrong = gateclock.suite(mine.fused_one_block, **sides)\n"
    )
    ended = python("-m", "pytest", "-q", "test_mine.py", "-k", "example or sizes")
    assert ended.code == 1 and "only when d > 128" in ended.out and "1 failed, 1 passed" in ended.out


@pytest.mark.slow
def test_a_worker_that_starts_early_sees_what_the_references_file_sets(python, tmp_path):
    (tmp_path / "theirs.py").write_text(
        "import os, torch\nos.environ['FACTOR'] = '2'\n"
        "example = (torch.ones(()),)\ndef double(x): return x + x\n"
    )
    (tmp_path / "ours.py").write_text("import os\ndef double(x): return x * int(os.environ['FACTOR'])\n")
    names = "ours.py:double", "--reference", "theirs.py:double", "--inputs", "theirs.py:example"
    ended = python("-m", "gateclock", "check", *names)
    assert ended.code == 0, ended.out + ended.err
