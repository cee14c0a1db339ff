"""However a command ends, it ends with the right code and without a traceback."""

import os
import subprocess
import sys

import pytest

from gateclock.studies.gated import certifying, predicting, running
from gateclock.studies.gated.reproduction import statements

GATECLOCK = "-m", "gateclock"
BUFFERED = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}


def test_a_character_that_the_locale_lacks_is_spelt_out(python, tmp_path):
    (tmp_path / "\N{GREEK SMALL LETTER BETA}.toml").write_text("p = 1")
    ended = python(
        *GATECLOCK,
        "certify",
        "\N{GREEK SMALL LETTER BETA}.toml",
        env=BUFFERED | {"PYTHONIOENCODING": "ascii"},
    )
    assert (ended.code, ended.err) == (0, "") and ended.out.startswith("\\u03b2.toml: certified")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_stdout_is_one_line():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [sys.executable, *GATECLOCK, "certify", "p1"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, env=BUFFERED)
    assert (done.returncode, done.stderr) == (2, b"gateclock: No space left on device\n")


@pytest.mark.slow
def test_a_reader_that_leaves_early_gets_no_complaint():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, *GATECLOCK, "certify", "p1"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=BUFFERED)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_lack_of_memory_is_one_line(cli, monkeypatch):
    monkeypatch.setattr(certifying, "certify_problem", lambda *_, **__: bytearray(2**62))
    assert cli("certify", "p1").refusal() == "gateclock: out of memory\n"


def test_an_internal_error_has_an_exit_code_of_its_own(cli, monkeypatch):
    monkeypatch.setattr(predicting, "predict_labelled", lambda *_, **__: {}["key"])
    ended = cli("predict", "p1", "--json")
    assert (ended.code, ended.out) == (3, "")
    assert "KeyError" in ended.err and "internal error" in ended.err.splitlines()[-1]
    assert "3: an internal error" in " ".join(cli("--help").out.split())


@pytest.mark.parametrize("module", ["typer", "numpy"], ids=["starting", "working"])
def test_ctrl_c_is_quiet(python, tmp_path, module):
    (tmp_path / f"{module}.py").write_text("raise KeyboardInterrupt")
    ended = python(*GATECLOCK, "predict", "p1")
    assert (ended.code, ended.out, ended.err) == (130, "", "")


def test_bad_usage_points_to_the_commands_own_help(cli):
    assert cli("registry").refusal().endswith("(see gateclock registry --help)\n")


@pytest.mark.parametrize(
    ("command", "module", "work"),
    [
        ("predict p1", predicting, "predict_labelled"),
        ("run p1 --engine reduced", running, "predict_labelled"),
        ("certify p1", certifying, "certify_problem"),
        ("reproduce gate-clock", statements, "predictions"),
    ],
)
def test_a_folder_that_cannot_be_written_is_refused_before_the_work(
    cli, tmp_path, monkeypatch, command, module, work
):
    monkeypatch.delattr(module, work)
    (tmp_path / "a-file").touch()
    assert "cannot write a-file/" in cli(*command.split(), "--out", "a-file").refusal()


@pytest.mark.slow
def test_an_engines_open_file_is_flushed_at_exit(python, tmp_path):
    (tmp_path / "logging_engine.py").write_text(
        "from gateclock.engines.gated.reduced import reduced\n"
        "log = open('engine.log', 'w')\n"
        "def train(problem, steps):\n"
        "    log.write('called')\n"
        "    return reduced(problem, steps)\n"
    )
    assert (
        python(*GATECLOCK, "run", "p1", "--engine", "logging_engine.py:train", "--set", "steps=9").code == 1
    )
    assert (tmp_path / "engine.log").read_text() == "called"
