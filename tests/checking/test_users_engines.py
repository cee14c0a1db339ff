"""Engines as users hand them over, and what the report may then say of them."""

import functools
import os
import py_compile
import shlex
import sys
import threading
from contextlib import nullcontext
from dataclasses import replace

import pytest
from catalogue.plain import train

import gateclock
from gateclock.checking import fuzzing
from gateclock.checking.case_files import case_record
from gateclock.checking.engine_under_test import Subject, Target
from gateclock.engines.gated.reduced import reduced
from gateclock.properties.findings import Cause
from gateclock.properties.gated.bounds import allowance
from gateclock.properties.gated.model import MODEL
from gateclock.properties.trial import Rounding
from gateclock.report.from_outcomes import assemble
from gateclock.report.records import CheckPlan, StepOutcome
from gateclock.support.loading import load_engine

PROPERTIES = {prop.name: prop for prop in MODEL.properties}


def only(name, **changes):
    return replace(MODEL, properties=[PROPERTIES[name]], proofs=None, **changes)


def scaled(problem, steps, factor=2.0):
    return train(replace(problem, eta=factor * problem.eta), steps)


class Trainer:
    def scaled(self, problem, steps):
        return scaled(problem, steps)

    __call__ = scaled


@pytest.mark.parametrize(
    "engine", [Trainer(), Trainer().scaled, functools.partial(scaled, factor=3.0), lambda p, s: scaled(p, s)]
)
def test_an_engine_without_a_name_is_replayed_from_python(one_property, tmp_path, engine):
    failure = one_property(engine, "referee", out=tmp_path, explain=False).failure
    assert eval(failure.replay, {"gateclock": gateclock, "engine": engine}).verdict == "fail"


def test_a_file_of_a_package_loads_and_its_function_replays(one_property, tmp_path, cli, monkeypatch):
    package = tmp_path / "src/their_package"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from .fit import fit")
    (package / "sizes.py").write_text("ZERO = 0")
    (package / "fit.py").write_text("from .sizes import ZERO\ndef fit(problem, steps): 1 / ZERO")
    monkeypatch.setattr("sys.path", [*sys.path])
    engine = load_engine(f"{package / 'fit.py'}:fit", {})
    failure = one_property(engine, "referee", out=tmp_path, explain=False).failure
    assert "ZeroDivisionError" in cli(*shlex.split(failure.replay)[1:]).out


def test_an_edit_within_the_second_is_what_gets_checked(tmp_path, monkeypatch):
    path = tmp_path / "edited_at_once.py"
    path.write_text("def engine(problem, steps): return 1")
    py_compile.compile(path)
    saved = path.stat()
    path.write_text("def engine(problem, steps): return 2")
    os.utime(path, ns=(saved.st_atime_ns, saved.st_mtime_ns))
    monkeypatch.setattr("sys.path", [*sys.path])
    assert load_engine(f"{path}:engine", {})(None, 0) == 2


def test_a_function_that_changes_folder_does_not_take_the_report_along(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path)

    def engine(problem, steps):
        os.chdir(tmp_path / "work")
        return train(problem, steps)

    assert gateclock.check(engine, model=only("untouched"), out="reports")
    assert '"verdict":"pass"' in (tmp_path / "reports/certificate.json").read_text()


def test_a_script_that_parses_its_arguments_loads(one_property, engine_file):
    engine = engine_file("import argparse\nargparse.ArgumentParser().parse_args()\nengine = train")
    assert one_property(engine, "untouched").status == "pass"


def test_a_function_that_cannot_travel_is_refused_by_fuzz():
    lock = threading.Lock()
    with pytest.raises(gateclock.InputError, match="name it instead"):
        gateclock.fuzz(lambda problem, steps: lock and train(problem, steps), seconds=1)


@pytest.mark.slow
def test_causes_are_told_apart_by_more_than_their_figures(one_property):
    def finding(engine):
        return one_property(engine, "referee").failure.finding

    def with_factor(name, factor):
        return lambda problem, steps: train(
            replace(problem, **{name: factor * getattr(problem, name)}), steps
        )

    one, same, other = (finding(with_factor(*change)) for change in [("mu", 2), ("mu", 3), ("beta", 2)])
    assert one == same != other
    one, same = (finding(lambda problem, steps, key=key: {}[key]) for key in "ab")
    assert one == same != finding(lambda problem, steps: {}["a"])
    assert Cause.of("off by 2e-3").about == Cause.of("off by 7").about != Cause.of("late by 7").about


@pytest.mark.slow
def test_the_fuzzing_bar_moves_before_any_shift_ends(monkeypatch):
    moved = threading.Event()
    monkeypatch.setattr(fuzzing, "progress_bar", lambda *_, **__: nullcontext(lambda amount: moved.set()))

    def no_shift_ends(*_, **__):
        moved.wait(30)
        yield from ()

    monkeypatch.setattr(fuzzing, "completed", no_shift_ends)
    gateclock.fuzz(train, seconds=60)
    assert moved.is_set()


def test_a_pass_says_what_was_declined():
    def engine(problem, steps):
        if steps > 2000:
            raise gateclock.Unsupported("too long")
        return train(problem, steps)

    report = gateclock.check(engine, model=only("named-runs"))
    assert "2 more cases were declined" in report.reason
    assert any("grokking transition" in note for note in report.not_checked)


def test_a_step_that_failed_once_has_failed():
    outcomes = [StepOutcome(step="one", status="fail"), StepOutcome(step="one", status="pass")]
    assert assemble(CheckPlan(seed=0, steps=["one"]), outcomes).verdict == "fail"


def test_the_longest_named_run_replays():
    def engine(problem, steps):
        raise OverflowError("the step counter")

    prop = PROPERTIES["named-runs"]
    case = case_record(Subject(Target(engine)), prop, prop.planned(None)[-1], [])
    assert gateclock.replay(case, engine).verdict == "fail"


@pytest.mark.parametrize(
    ("engine_off", "reference_off", "status"), [(0.9, -0.3, "fail"), (0, 9, "undecided")]
)
def test_the_reference_is_blamed_only_if_the_engine_is_within_its_own_half(engine_off, reference_off, status):
    def off_by(share):
        def engine(problem, steps):
            trace, allowed = reduced(problem, steps), allowance(problem, steps, Rounding.of("float64"))
            return replace(trace, train_risk=trace.train_risk + share * allowed.train_risk)

        return engine

    model = only("single-step", references=[off_by(reference_off)], explain=None, simpler=lambda problem: [])
    assert gateclock.check(off_by(engine_off), model=model).results[0].status == status
