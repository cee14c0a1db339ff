"""A pass means that everything claimed was compared: in a check, in fuzzing and in a replay."""

import json
import math
import shutil
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pytest
from catalogue import FAULTY
from catalogue.plain import train
from hypothesis import strategies as st

import gateclock
from gateclock import Case, InputError, Model, Property, Unsupported
from gateclock.checking import fuzzing
from gateclock.properties.gated.model import MODEL as GATED


@dataclass(frozen=True)
class Halving:
    weights: Any
    size: int = 0


def halve(problem, steps):
    return {"weights": problem.weights / 2**steps, "loss": 1.0}


def correct(problem, steps):
    return {"weights": problem.weights * 0.5**steps, "loss": 1.0}


def idle(problem, steps):
    return {"weights": problem.weights, "loss": 1.0}


def toy(allowed=0.0, reference=halve, weights=np.ones, test=None, **options):
    def agrees(trial, case):
        expected, got = trial.reference(case.problem, case.steps), trial.run(case.problem, case.steps)
        trial.compare("loss", got["loss"], expected["loss"], 0.0, step=case.steps)
        bound = allowed(case) if callable(allowed) else allowed
        trial.compare("weights", got["weights"], expected["weights"], bound, step=case.steps)

    def case(size):
        return Case(Halving(weights(3), size), steps=2)

    prop = Property(
        name="agrees",
        claim="It halves.",
        test=test or agrees,
        cases=st.integers(0, 9).map(case),
        examples=1,
        planned=lambda random: map(case, range(10)),
    )
    return Model(name="toy", problem_type=Halving, references=[reference], properties=[prop], **options)


@pytest.fixture
def fuzz_here(monkeypatch):
    """Fuzzing with one short shift, in this process."""
    monkeypatch.setattr(fuzzing, "completed", lambda shift, *_, **__: ((0, shift(0)) for _ in "1"))
    return partial(gateclock.fuzz, seconds=0.1, seed=0)


@pytest.mark.parametrize("bound", [-0.9, math.nan, -math.inf, np.array([1.0, math.nan, 1.0])])
def test_a_bad_bound_is_the_models_error(bound):
    with pytest.raises(InputError, match="'agrees' of the toy model is at fault: the bound on weights"):
        gateclock.check(idle, model=toy(bound))


def test_a_quantity_that_no_case_decided_cannot_pass(fuzz_here):
    case = gateclock.check(idle, model=toy()).failures[0].case
    blind = toy(math.inf)
    for result in (
        gateclock.check(idle, model=blind),
        fuzz_here(idle, model=blind),
        gateclock.replay(case, idle, model=blind),
    ):
        assert result.verdict == "inconclusive"
        assert "no case decided weights" in str(result)
    assert gateclock.check(correct, model=toy(lambda case: math.inf if case.problem.size > 5 else 0.0))


@pytest.mark.slow
def test_a_property_that_most_cases_leave_undecided_cannot_pass(fuzz_here):
    def right_at_first(problem, steps):
        return idle(problem, steps) if problem.size else correct(problem, steps)

    def picky(problem, steps):
        if problem.size:
            raise Unsupported("too large")
        return halve(problem, steps)

    for model, why in (
        (toy(lambda case: math.inf if case.problem.size else 0.0), "most cases left weights undecided"),
        (toy(reference=picky), "cases were undecided and"),
    ):
        for result in gateclock.check(right_at_first, model=model), fuzz_here(right_at_first, model=model):
            assert result.verdict == "inconclusive" and why in str(result)


def with_second_property(**changes):
    """A model whose first property `idle` passes, and whose second it fails."""
    model = toy(standard=["dense"])
    (prop,) = model.properties
    lenient = replace(toy(10.0).properties[0], name="lenient")
    return replace(model, properties=[lenient, replace(prop, **changes)])


def test_a_property_runs_unless_the_engine_excludes_the_standard_feature_that_it_needs():
    model = with_second_property(needs="dense")
    assert gateclock.check(idle, model=model).verdict == "fail"
    report = gateclock.check(gateclock.declare(excludes=["dense"])(partial(idle)), model=model)
    assert report and "agrees (not claimed)" in report.not_checked


def test_a_property_that_could_never_run_is_refused():
    with pytest.raises(InputError, match=r"needed by the property 'agrees'.*dense"):
        gateclock.check(idle, model=with_second_property(needs="dens"))
    with pytest.raises(InputError, match="'agrees' has no cases to draw"):
        gateclock.check(correct, model=with_second_property(cases=st.nothing()))


@pytest.mark.slow
def test_fuzzing_names_the_properties_that_it_leaves_out(fuzz_here):
    assert "agrees (only `check` runs it)" in str(fuzz_here(idle, model=with_second_property(fuzz_weight=0)))
    fuzzed = fuzz_here(idle, model=with_second_property(needs="batch"))
    assert fuzzed.to_json()["not_checked"] == ["agrees (not claimed)"]


@pytest.mark.parametrize("form", [int, np.uint64, lambda whole: np.array([1, whole])])
def test_large_whole_numbers_are_compared_exactly(form):
    def counting(by):
        return lambda problem, steps: {"weights": form(2**60 + by), "loss": 1.0}

    model = toy(reference=counting(1))
    assert gateclock.check(counting(1), model=model)
    assert "is off by 1," in str(gateclock.check(counting(0), model=model))


def test_an_infinity_equals_itself_and_nan_equals_nothing():
    def verdict(got, expected):
        model = toy(reference=lambda *_: {"weights": np.array([1, expected]), "loss": 1.0})
        return gateclock.check(lambda *_: {"weights": np.array([1, got]), "loss": 1.0}, model=model)

    assert verdict(-math.inf, -math.inf)
    assert not verdict(math.inf, -math.inf) and not verdict(math.nan, math.nan)
    assert "was compared with nan" in str(verdict(1.0, math.nan))


@pytest.mark.parametrize("answer", [bool, np.bool_, lambda same: np.array([True, same])])
def test_a_test_that_returns_false_has_failed(answer):
    def test(trial, case):
        got = trial.run(case.problem, 1)
        trial.compare("loss", got["loss"], 1.0, 0.0, step=1)
        return answer(got["weights"][0] == 0.5)

    assert gateclock.check(correct, model=toy(test=test))
    assert gateclock.check(idle, model=toy(test=test)).verdict == "fail"


@pytest.mark.parametrize("truthy", [list, iter, lambda same: same.all])
def test_require_takes_no_object_that_is_always_true(truthy):
    def test(trial, case):
        trial.require(truthy(trial.run(case.problem, 1)["weights"] == 0.5), "weights", "not halved", step=1)

    with pytest.raises(InputError, match="not True or False"):
        gateclock.check(idle, model=toy(test=test))


MODEL_FILE = """
import sys
from dataclasses import replace
from gateclock.properties.gated.model import MODEL as GATED
MODEL = replace(GATED, proofs=None, properties=[p for p in GATED.properties if p.name == "span"], {})
"""


@pytest.mark.slow
def test_a_model_that_exits_gives_no_verdict(cli, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="raised SystemExit"):
        gateclock.check(idle, model=toy(reference=lambda *_: sys.exit(0)))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "exits.py").write_text(MODEL_FILE.format("regimes=lambda case: sys.exit(0)"))
    assert "sys.exit(0)" in cli("check", "modal", "--model", "exits.py:MODEL").refusal()


def test_a_model_given_by_name_is_its_file_as_it_is_now(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name in "first", "second":
        (tmp_path / "edited_model.py").write_text(MODEL_FILE.format(f"name={name!r}"))
        assert gateclock.check(train, model="edited_model:MODEL").engines[0].model == name


@pytest.mark.parametrize("model", [toy(), "mistyped"])
def test_a_pass_is_withdrawn_without_touching_a_page_of_the_users(tmp_path, model):
    gateclock.check(correct, model=toy(), out=tmp_path)
    (tmp_path / "certificate.html").write_text("mine")
    with pytest.raises(InputError):
        gateclock.check(idle, model=model, out=tmp_path)
    assert (tmp_path / "certificate.html").read_text() == "mine"
    assert json.loads((tmp_path / "certificate.json").read_text())["verdict"] == "inconclusive"


def test_a_test_may_itself_leave_a_quantity_undecided():
    def test(trial, case):
        trial.compare("loss", trial.run(case.problem, 1)["loss"], 1.0, 0.0, step=1)
        trial.undecided("gradient")

    assert "no case decided gradient" in gateclock.check(correct, model=toy(test=test)).reason


def test_entries_with_an_infinite_bound_are_named_and_the_others_decide():
    report = gateclock.check(correct, model=toy(np.array([math.inf, 0, 0])))
    assert report and "the entries of weights whose bound is infinite" in report.not_checked


def test_a_property_that_never_runs_the_engine_is_refused():
    with pytest.raises(InputError, match="never ran the engine"):
        gateclock.check(idle, model=toy(test=lambda trial, case: trial.compare("x", 1, 1, 0, step=0)))


def in_place(problem, steps):
    problem.weights[:] /= 2**steps
    return {"weights": problem.weights, "loss": 1.0}


def test_a_reference_may_work_in_place():
    model = toy(reference=in_place)
    assert gateclock.check(correct, model=model)
    assert gateclock.check(idle, model=model).verdict == "fail"


def test_a_test_that_changes_its_case_is_refused():
    def test(trial, case):
        expected = in_place(case.problem, 1)
        trial.compare("weights", trial.run(case.problem, 1)["weights"], expected["weights"], 0, step=1)

    with pytest.raises(InputError, match=r"wrote to problem\.weights"):
        gateclock.check(idle, model=toy(test=test))


@pytest.mark.parametrize("engine", [halve, partial(halve), "catalogue.plain:train"])
def test_an_engine_is_not_its_own_reference(engine):
    with pytest.raises(InputError, match="cannot be checked against itself"):
        gateclock.check(engine, model=toy(reference=train if isinstance(engine, str) else halve))


def test_a_write_to_the_middle_of_a_tensor_is_seen():
    import torch

    def engine(problem, steps):
        result = correct(problem, steps)
        problem.weights[10:-10] = 0
        return result

    model = toy(weights=lambda _: torch.ones(5000))
    assert gateclock.check(engine, model=model, explain=False).failures[0].kind == "input changed"


@pytest.mark.slow
def test_a_saved_case_keeps_its_tensors_for_a_correct_engine_in_a_worker(tmp_path, engine_file):
    import torch

    model = toy(weights=lambda n: torch.ones(2 * n, dtype=torch.bfloat16, requires_grad=True)[1::2])
    assert "weights=<3>" in str(gateclock.check(idle, model=model, out=tmp_path, explain=False))
    (saved,) = tmp_path.glob("cases/*.json")
    assert json.loads(saved.read_text())["problem"]["weights"]["dtype"] == "bfloat16"
    engine = engine_file("""
        def engine(problem, steps):
            w = problem.weights
            assert (str(w.dtype), w.stride(), w.storage_offset()) == ("torch.bfloat16", (2,), 1)
            assert w.requires_grad and not w.is_shared()
            return {"weights": w / 4, "loss": 1.0}
    """)
    # A local class travels to the worker whole, whereas this module cannot be imported there.
    local = dataclass(type("Halving", (), {"__annotations__": {"weights": Any, "size": int}}))
    prop = replace(model.properties[0], planned=lambda random: [], examples=0)
    report = gateclock.check(
        engine, model=replace(model, problem_type=local, properties=[prop]), out=tmp_path
    )
    assert report and report.results[0].cases == 1, report


def declining(sizes):
    def engine(problem, steps):
        if problem.size in sizes:
            raise Unsupported("not this size")
        return correct(problem, steps)

    return engine


def test_declining_most_cases_is_no_pass_unless_it_is_declared(fuzz_here):
    assert gateclock.check(declining([7]), model=toy())
    narrow = declining(range(2, 10))
    for verb in (gateclock.check, fuzz_here):
        assert "say what it covers" in str(result := verb(narrow, model=toy()))
        assert result.verdict == "inconclusive"
    gateclock.declare(only={"sizes below 2": lambda problem, steps: problem.size < 2})(narrow)
    assert "claims only sizes below 2" in str(report := gateclock.check(narrow, model=toy()))
    assert report


def test_declining_every_case_of_a_feature_is_as_excluding_it():
    model = toy(features=lambda problem: ["large"] * (problem.size > 1), standard=["large"])
    assert gateclock.check(declining(range(2, 10)), model=model)
    assert not gateclock.check(declining(range(3, 10)), model=model)


def test_declining_a_saved_failure_is_no_pass(tmp_path, fuzz_here):
    def wrong_at_7(problem, steps):
        return (idle if problem.size == 7 else correct)(problem, steps)

    assert gateclock.check(wrong_at_7, model=toy(), out=tmp_path).verdict == "fail"
    for verb in (gateclock.check, fuzz_here):
        result = verb(declining([7]), model=toy(), out=tmp_path)
        assert result.verdict == "inconclusive" and "declined the saved failure" in str(result)


def test_a_case_that_the_reference_declines_is_not_put_down_to_the_engine():
    report = gateclock.check(correct, model=toy(reference=declining([7])))
    assert report and (report.results[0].undecided, report.results[0].declined) == (1, {})


@pytest.mark.slow
def test_the_clock_changes_neither_what_is_checked_nor_the_case_found(one_property, monkeypatch):
    found = one_property(FAULTY["rules_past_32_not_decayed"](), "single-step").failure.case
    ticks = count(step=100.0)
    for clock in ("monotonic", "process_time"):
        monkeypatch.setattr(time, clock, lambda: next(ticks))
    assert one_property(FAULTY["rules_past_32_not_decayed"](), "single-step").failure.case == found


@pytest.mark.slow
def test_a_slow_engine_gets_the_long_run_too():
    def engine(problem, steps):
        time.sleep(steps == 4200 and 2.5)
        assert steps < 70_000
        return train(problem, steps)

    (named,) = (prop for prop in GATED.properties if prop.name == "named-runs")
    model = replace(
        GATED, properties=[replace(named, planned=lambda _: named.planned(None)[-2:])], proofs=None
    )
    assert gateclock.check(engine, model=model, explain=False).verdict == "fail"


def test_shrinking_keeps_to_the_steps_that_the_model_takes():
    def reference(problem, steps):
        return halve(problem, steps) | {"loss": steps / steps}

    assert gateclock.check(idle, model=toy(reference=reference)).failures[0].case.steps == 2
    assert gateclock.check(idle, model=toy(reference=reference, least_steps=0)).failures[0].case.steps == 1


def test_a_finding_outlives_an_error_in_its_explanation():
    assert gateclock.check(idle, model=toy(explain=lambda *_: "it idles")).failures[0].cause == "it idles"
    failure = gateclock.check(idle, model=toy(explain=lambda *_: 1 / 0, simpler=lambda _: 1 / 0)).failures[0]
    assert failure.kind == "mismatch" and "ZeroDivisionError" in failure.cause


def test_a_missing_part_of_a_result_is_a_finding_and_a_slip_in_a_test_is_one_line():
    failure = gateclock.check(lambda problem, steps: {"loss": 1.0}, model=toy()).failures[0]
    assert (failure.kind, failure.message) == ("malformed result", "the result has no weights; it has loss")
    with pytest.raises(InputError, match=r"raised KeyError: 'los' \(test_what_passes.py, line"):
        gateclock.check(
            lambda *_: {"loss": 1.0}, model=toy(test=lambda trial, case: trial.run(case.problem, 1)["los"])
        )


def test_two_properties_of_one_name_are_refused():
    with pytest.raises(InputError, match="two checks are called"):
        gateclock.check(correct, model=replace(toy(), properties=toy().properties * 2))


def verdict_in(folder):
    verdict = json.loads((folder / "certificate.json").read_text())["verdict"]
    assert f"<h1>{verdict.upper()}" in (folder / "certificate.html").read_text()
    return verdict


def test_a_pass_is_withdrawn_by_a_fuzzed_failure_and_by_a_check_that_cannot_start(tmp_path, fuzz_here):
    assert gateclock.check(correct, model=toy(), out=tmp_path)
    with pytest.raises(InputError):
        gateclock.check(correct, model="gatd", out=tmp_path)
    assert verdict_in(tmp_path) == "inconclusive"
    assert gateclock.check(correct, model=toy(), out=tmp_path)
    assert fuzz_here(correct, model=toy(), out=tmp_path) and verdict_in(tmp_path) == "pass"
    assert not fuzz_here(idle, model=toy(), out=tmp_path)
    assert verdict_in(tmp_path) == "inconclusive"


@pytest.mark.parametrize(
    ("folder", "line"),
    [
        ("out", "--out out --precison float32"),
        ("out", "--seed -1 --out=out"),
        ("out", "one-too-many --out out --timeout"),
        ("out", "--set fused --out out"),
        ("reports", "--precision float99"),
    ],
)
def test_a_pass_is_withdrawn_by_a_command_line_that_is_refused(cli, tmp_path, folder, line):
    assert gateclock.check(correct, model=toy(), out=tmp_path / folder)
    other = shutil.copytree(tmp_path / folder, tmp_path / ("reports" if folder == "out" else "out"))
    assert cli("check", "--out", folder, "--help").code == 0 and verdict_in(tmp_path / folder) == "pass"
    cli("check", "reduced", *line.split()).refusal()
    assert (verdict_in(tmp_path / folder), verdict_in(other)) == ("inconclusive", "pass")


def test_a_folder_takes_one_check_at_a_time_and_heeds_a_failure_saved_meanwhile(tmp_path, fuzz_here):
    def engine(problem, steps):
        if problem.size == 9:
            with pytest.raises(InputError, match="another gateclock command"):
                gateclock.check(correct, model=toy(), out=tmp_path)
            fuzz_here(idle, model=toy(), out=tmp_path)
        return correct(problem, steps)

    assert "while this check ran" in gateclock.check(engine, model=toy(), out=tmp_path).reason
    assert verdict_in(tmp_path) == "inconclusive"


@pytest.mark.parametrize("name", ["certificate.json", "certificate.html"])
def test_a_report_replaces_no_other_file(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match="is not the report of a check"):
        gateclock.check(correct, model=toy(), out=tmp_path)
    assert (tmp_path / name).read_text() == '{"mine": 1}'


LAZY = "def engine(problem, steps):\n    import late\n    return train(problem, steps)"


def test_the_report_fingerprints_the_modules_that_the_engine_imports(engine_file, tmp_path):
    model, hashes = replace(GATED, properties=GATED.properties[-2:-1], proofs=None), []
    for text in ("A = 1", "A = 22"):
        (tmp_path / "late.py").write_text(text)
        hashes.append(gateclock.check(engine_file(LAZY), model=model).engines[0].modules)
    assert [name for name in hashes[0] if hashes[0][name] != hashes[1][name]] == ["late"]


@pytest.mark.slow
@pytest.mark.parametrize("file", ["mine.py", "late.py"])
def test_fuzzing_refuses_workers_that_hold_other_code(engine_file, tmp_path, monkeypatch, file):
    def elsewhere(shift, *_, **__):
        (tmp_path / file).write_text((tmp_path / file).read_text() + "\nOTHER = 1")
        yield 0, shift(0)

    (tmp_path / "late.py").write_text("")
    monkeypatch.setattr(fuzzing, "completed", elsewhere)
    with pytest.raises(InputError, match=f"another version of .*{file[:4]}"):
        gateclock.fuzz(engine_file(LAZY), seconds=0.5)


@pytest.mark.slow
def test_fuzzing_compares_a_module_that_only_the_workers_have_loaded(engine_file, tmp_path, monkeypatch):
    def elsewhere(shift, *_, **__):
        yield 0, [turn._replace(code=turn.code | {"kernels.rare": "theirs"}) for turn in shift(0)]

    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "rare.py").write_text("")
    monkeypatch.setattr(fuzzing, "completed", elsewhere)
    with pytest.raises(InputError, match=r"another version of kernels\.rare"):
        gateclock.fuzz(engine_file("engine = train"), seconds=0.5, scheduler="never connected to")


def test_fuzzing_whose_workers_started_too_late_does_not_pass_on_a_case_or_two(monkeypatch):
    def wrong_when_large(problem, steps):
        return idle(problem, steps) if problem.size > 4 else correct(problem, steps)

    model = replace(toy(), properties=[replace(toy().properties[0], examples=10)])
    monkeypatch.setattr(fuzzing, "completed", lambda *_, **__: ((0, []) for _ in "1"))
    assert gateclock.fuzz(wrong_when_large, model=model, seconds=1, seed=0).verdict == "fail"
