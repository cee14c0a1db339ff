"""The plug-in, in pytest runs of their own."""

import json
import textwrap

import pytest

MAIN_JOB = ("-m", "pytest", "-p", "no:cacheprovider", "--pyargs", "gateclock.properties", "-m", "equivalence")
# A user's suite over a model with two quick properties, so that whole runs are cheap to test.
SUITE = """
    import dataclasses, gateclock
    from correct_trainer import train
    from gateclock.properties.gated.model import MODEL
    quick = [prop for prop in MODEL.properties if prop.name in ("span", "resuming", "batch")]
    model = dataclasses.replace(MODEL, properties=quick, proofs={proofs})
    test_mine = gateclock.suite({engine}, model=model)
"""


@pytest.fixture
def suite(engine_file, tmp_path, python):
    def run(*options, engine="train", proofs="None"):
        engine_file("")
        (tmp_path / "test_mine.py").write_text(textwrap.dedent(SUITE).format(engine=engine, proofs=proofs))
        ended = python("-m", "pytest", *options)
        return ended, json.loads((tmp_path / "reports/certificate.json").read_text())

    return run


@pytest.mark.slow
def test_one_line_checks_an_engine_and_a_partial_run_withdraws_its_pass(suite, tmp_path):
    ended, report = suite()
    assert (ended.code, report["verdict"], report["complete"]) == (0, "pass", True)
    assert "2 passed, 1 skipped" in ended.out
    assert "batch (not claimed)" in ended.out
    assert not (tmp_path / ".hypothesis").exists()
    ended, report = suite("-k", "span")
    assert (report["verdict"], report["complete"]) == ("inconclusive", False)
    assert "INCONCLUSIVE: incomplete" in ended.out
    last = "gateclock: NO PASS for test_mine.py::test_mine: incomplete: 2 of 3 checks did not run"
    assert (ended.code, ended.out.splitlines()[-1]) == (0, last)


@pytest.mark.slow
def test_a_suite_that_pytest_would_never_run_is_an_error(python, tmp_path):
    files = {
        "inside": "def test_engine(): gateclock.suite('modal')",
        "misnamed": "engine_tests = gateclock.suite('modal')",
        "overwritten": "for name in 'modal', 'reduced': test_engine = gateclock.suite(name)",
        "sound": "made = pytest.mark.skip(gateclock.suite('modal'))\nclass TestIt: test_engine = made",
    }
    for name, text in files.items():
        (tmp_path / f"test_{name}.py").write_text(f"import gateclock, pytest\n{text}\n")
    ended = python("-m", "pytest", "--continue-on-collection-errors")
    assert ended.code == 1
    blamed = [name for name in files if f"test_{name}.py, line 2, checks nothing" in ended.out]
    assert blamed == ["inside", "misnamed", "overwritten"]


@pytest.mark.slow
def test_the_report_is_whole_under_xdist(suite):
    ended, report = suite("-n", 2, engine="lambda problem, steps: train(problem, steps)")
    assert (ended.code, report["verdict"], len(report["results"])) == (0, "pass", 3)
    assert "PASS" in ended.out


@pytest.mark.slow
def test_a_failure_is_reported_and_saved(suite, tmp_path):
    ended, report = suite("-x", engine="lambda problem, steps: 1 / 0")
    assert (ended.code, report["verdict"], report["complete"]) == (1, "fail", False)
    assert "ZeroDivisionError" in ended.out
    assert list(tmp_path.glob("reports/cases/*.json"))


@pytest.mark.slow
def test_a_failed_symbolic_proof_stops_the_suite(suite):
    unproved = "lambda: [MODEL.proofs.identities()[0].model_copy(update={'proved': False})]"
    ended, report = suite(proofs=f"dataclasses.replace(MODEL.proofs, identities={unproved})")
    assert (ended.code, report["verdict"], report["results"]) == (1, "fail", [])
    assert "1 failed" in ended.out
    assert "passed" not in ended.out


@pytest.mark.slow
def test_the_main_job_takes_a_users_engine(python, engine_file, tmp_path):
    engine = engine_file(
        "def engine(problem, steps):\n    return train(dataclasses.replace(problem, mu=1), steps)"
    )
    ended = python(*MAIN_JOB, "--gateclock-engine", engine, "--gateclock-report", "there", "-x")
    assert ended.code == 1
    assert "likely cause: mu" in ended.out
    assert json.loads((tmp_path / "there/certificate.json").read_text())["verdict"] == "fail"
    assert python(*MAIN_JOB, "--gateclock-engine", "missing.py:train").code == 2


def test_an_unrelated_suite_sees_no_change_and_no_slow_import(python, tmp_path):
    (tmp_path / "test_theirs.py").write_text(
        "import sys\ndef test_light():\n"
        "    ours = {name for name in sys.modules if name.startswith('gateclock')}\n"
        "    assert ours == {'gateclock', 'gateclock.pytest_plugin'}\n"
        "    assert not {'numpy', 'torch', 'numba', 'sympy', 'pydantic'} & set(sys.modules)\n"
    )
    ended = python("-m", "pytest", "-q")
    assert ended.code == 0, ended.out
    assert "gateclock" not in ended.out
    assert not (tmp_path / "reports").exists()


@pytest.mark.slow
def test_an_engine_option_that_would_be_ignored_is_refused(suite):
    ended, report = suite("--gateclock-engine", "other.py:train")
    assert (ended.code, report["verdict"]) == (2, "inconclusive")
    assert "--pyargs gateclock.properties" in ended.out + ended.err


@pytest.mark.slow
def test_an_engine_that_cannot_be_loaded_is_named_under_xdist(suite):
    ended, report = suite("-n", 1, engine="'missing.py:train'")
    assert (ended.code, report["verdict"]) == (2, "inconclusive")
    assert "cannot load engine 'missing.py:train'" in ended.out


SEVERAL = """
import pytest
test_wrong = gateclock.suite(lambda problem, steps: 1 / 0, model=model, out="wrong", seed=5)
test_gpu = pytest.mark.skip(gateclock.suite("no_such_gpu_library:train", model=model))
test_gpu_model = pytest.mark.skip(gateclock.suite(train, model="no_such_gpu_library:MODEL"))
class TestInAClass:
    test_it = gateclock.suite(train, model=model)
"""


def write_suites(folder, more=""):
    (folder / "test_mine.py").write_text(textwrap.dedent(SUITE).format(engine="train", proofs=None) + more)


def reports_in(folder):
    paths = folder.rglob("certificate.json")
    return {str(path.parent.relative_to(folder)): json.loads(path.read_text()) for path in paths}


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("-n", 1)])
def test_each_suite_has_its_own_report_and_a_skipped_one_is_not_loaded(
    python, engine_file, tmp_path, options
):
    engine_file("")
    write_suites(tmp_path, SEVERAL)
    ended = python("-m", "pytest", *options)
    assert ended.code == 1 and "2 failed, 4 passed" in ended.out, ended.out
    reports = reports_in(tmp_path)
    assert {name: report["verdict"] for name, report in reports.items()} == {
        "wrong": "fail",
        "reports/test_mine-test_mine": "pass",
        "reports/test_mine-TestInAClass-test_it": "pass",
        "reports/test_mine-test_gpu": "inconclusive",
        "reports/test_mine-test_gpu_model": "inconclusive",
    }
    assert reports["wrong"]["seed"] == 5 and list(tmp_path.glob("wrong/cases/*.json"))


@pytest.mark.slow
@pytest.mark.parametrize("broken", ["test_mine.py", "conftest.py"])
def test_a_pass_is_withdrawn_when_its_tests_cannot_be_imported(suite, python, tmp_path, broken):
    assert suite()[1]["verdict"] == "pass"
    (tmp_path / broken).write_text("import no_such_library")
    assert python("-m", "pytest").code
    assert [report["verdict"] for report in reports_in(tmp_path).values()] == ["inconclusive"] * 2


@pytest.mark.slow
def test_a_suite_whose_every_property_is_unclaimed_is_no_green_run(python, engine_file, tmp_path):
    engine_file("")
    only_batch = textwrap.dedent(SUITE).replace('"span", "resuming", "batch"', '"batch",')
    (tmp_path / "test_mine.py").write_text(only_batch.format(engine="train", proofs=None))
    ended = python("-m", "pytest")
    assert ended.code == 1 and "no property applies" in ended.out
