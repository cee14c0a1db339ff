"""Whatever a named engine does ends in a finding, with no process left behind."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

ACCIDENTS = {
    "os._exit(0)": ("crash", "exited with status 0"),
    "os.kill(os.getpid(), 11)": ("crash", "signal 11"),
    "sys.exit(0)": ("exception", "SystemExit"),
    "raise ValueError('no\\ngood')": ("exception", "ValueError: no good (mine.py, line 5)"),
    "return None": ("malformed result", "NoneType, not a Trace"),
    "return train(problem, steps + 1)": ("malformed result", "train_risk has shape"),
    "return dataclasses.replace(train(problem, steps), train_risk=[float('nan')] * (steps + 1))": (
        "nonfinite",
        "nan",
    ),
    "problem.y_train[0] += 1; return train(problem, steps)": ("input changed", "problem.y_train"),
}
HANGS = """
import subprocess
def engine(problem, steps):
    child = subprocess.Popen(["sleep", "300"])
    with open(__file__ + ".new", "w") as file:
        file.write(f"{os.getpid()} {child.pid}")
    os.rename(__file__ + ".new", __file__ + ".pids")
    sum(range(10**15))
"""


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def all_gone(folder):
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(alive(int(pid)) for pid in (folder / "mine.py.pids").read_text().split())


@pytest.mark.slow
@pytest.mark.parametrize("line", ACCIDENTS)
def test_an_accident_is_a_clear_finding(one_property, engine_file, line):
    failure = one_property(
        engine_file(f"def engine(problem, steps):\n    {line}"), "referee", explain=False
    ).failure
    assert failure.kind == ACCIDENTS[line][0]
    assert ACCIDENTS[line][1] in failure.message


def test_an_aliased_result_is_seen_inside_the_worker(one_property, engine_file):
    engine = engine_file("""
        buffers = {}
        def engine(problem, steps):
            trace = train(problem, steps)
            q = buffers.setdefault(problem.k, trace.final.q.copy())
            q[:] = trace.final.q
            return dataclasses.replace(trace, final=dataclasses.replace(trace.final, q=q))
    """)
    assert one_property(engine, "untouched", explain=False).failure.kind == "result aliased"


@pytest.mark.slow
def test_a_hang_fails_once_and_writes_the_report(cli, engine_file, tmp_path):
    ended = cli("check", engine_file(HANGS), "--timeout", 1, "--json")
    assert (ended.code, ended.json["verdict"], ended.json["complete"]) == (1, "fail", False)
    assert [result["failure"]["kind"] for result in ended.json["results"] if result["failure"]] == ["hang"]
    assert json.loads((tmp_path / "reports/certificate.json").read_text())["verdict"] == "fail"
    eventually(lambda: all_gone(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_check_leaves_no_worker_and_no_earlier_pass(engine_file, tmp_path, ending):
    (tmp_path / "reports").mkdir()
    earlier = {"kind": "gateclock.check-report", "version": 1, "verdict": "pass"}
    (tmp_path / "reports/certificate.json").write_text(json.dumps(earlier))
    check = subprocess.Popen(
        [sys.executable, "-m", "gateclock", "check", engine_file(HANGS)], cwd=tmp_path, stderr=subprocess.PIPE
    )
    eventually((tmp_path / "mine.py.pids").exists)
    check.send_signal(ending)
    assert b"Traceback" not in check.communicate()[1]
    eventually(lambda: all_gone(tmp_path))
    report = json.loads((tmp_path / "reports/certificate.json").read_text())
    assert (report["verdict"], report["complete"]) == ("inconclusive", False)


@pytest.mark.slow
def test_declining_everything_is_inconclusive_and_printing_spoils_nothing(cli, engine_file):
    engine = engine_file("""
        import gateclock
        def engine(problem, steps):
            print("hello")
            raise gateclock.Unsupported("only on Tuesdays")
    """)
    ended = cli("check", engine, "--json")
    assert (ended.code, ended.json["verdict"]) == (1, "inconclusive")
    assert "hello" in ended.json["engines"][0]["printed"]
    assert any("only on Tuesdays" in note for note in ended.json["not_checked"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("import no_such_library", "no_such_library"),
        ("def other(): pass", "no attribute 'engine'"),
        ("engine = 3", "not a function"),
        ("os._exit(3)", "status 3"),
        ("import gateclock\nengine = gateclock.declare(supports='frozn')(train)", "did you mean 'frozen'"),
    ],
)
def test_an_engine_that_cannot_be_loaded_is_bad_input(cli, engine_file, body, cause):
    assert cause in cli("check", engine_file(body)).refusal()


@pytest.mark.slow
def test_state_kept_between_calls_is_named_saved_and_replayed(one_property, engine_file, cli, tmp_path):
    engine = engine_file("""
        first = {}
        def engine(problem, steps):
            beta = first.setdefault(problem.phi_train.shape, problem.beta)
            return train(dataclasses.replace(problem, beta=beta), steps)
    """)
    for name in ("referee", "repeated-calls"):
        failure = one_property(engine, name, out=tmp_path).failure
        assert "state kept between calls" in failure.cause
        assert cli("replay", failure.case_file, engine).code == 1
        assert cli("replay", failure.case_file, "reduced").code == 0


def test_a_wrong_first_call_is_named(one_property, engine_file):
    engine = engine_file("""
        calls = []
        def engine(problem, steps):
            calls.append(1)
            return train(dataclasses.replace(problem, eta=problem.eta * (2 if len(calls) == 1 else 1)), steps)
    """)
    assert "first call" in one_property(engine, "single-step").failure.cause


@pytest.mark.slow
def test_what_a_model_file_prints_does_not_spoil_the_json(python, tmp_path):
    logistic = Path(__file__).parents[2] / "examples/logistic"
    shutil.copytree(logistic, tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.py").write_text((logistic / "model.py").read_text() + "print('noise')\n")
    ended = python("-m", "gateclock", "check", "trainers.py:train", "--model", "model.py:MODEL", "--json")
    assert ended.json["verdict"] == "pass"
