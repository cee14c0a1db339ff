"""This checkout's Hypothesis profiles and shared fixtures."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

# Chosen explicitly, since Hypothesis changes its defaults when CI is set.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@dataclass
class Ended:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refusal(self):
        """The one line of a command that refused its input."""
        assert (self.code, self.out, len(self.err.splitlines())) == (2, "", 1), self
        return self.err


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in this process, from an empty folder."""
    from gateclock.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gateclock", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ended(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def python(tmp_path):
    """Run Python in a fresh process, from an empty folder: `python("-m", "gateclock", ...)`."""

    def run(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **{"cwd": tmp_path} | options)
        return Ended(done.returncode, done.stdout, done.stderr)

    return run
