"""This checkout's Hypothesis profiles, what it collects, and its shared fixtures."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

# Chosen explicitly, since Hypothesis changes its defaults when CI is set.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


def pytest_ignore_collect(collection_path, config):
    """The main job selects nothing under tests/, whose files import packages that only developers have."""
    words = config.getoption("markexpr").split()
    main_job = words[:2] in (["equivalence"], ["equivalence", "and"]) and "or" not in words
    return True if main_job and config.rootpath / "tests" in collection_path.parents else None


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


class Cluster:
    """A real Dask scheduler and its workers, each a process of ours on the loopback interface."""

    def __init__(self, folder):
        self.folder, self.scheduler, self.workers = folder, None, []

    def start(self, workers):
        from distributed import Client

        card = self.folder / "scheduler.json"
        self.scheduler = self._dask("scheduler", "--port", "0", "--scheduler-file", card)
        deadline = time.monotonic() + 120
        while not (card.exists() and card.read_text().endswith("}")):
            assert self.scheduler.poll() is None and time.monotonic() < deadline, f"see {self.folder}"
            time.sleep(0.05)
        self.address = json.loads(card.read_text())["address"]
        for _ in range(workers):
            # No nanny, so that a killed worker stays dead.
            self.workers.append(self._dask("worker", self.address, "--nthreads", "1", "--no-nanny"))
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)

    def kill_worker(self):
        """Kill one living worker outright, as a failing machine would."""
        worker = self.workers.pop()
        worker.kill()
        worker.wait()

    def stop(self):
        while self.workers:
            self.kill_worker()
        if self.scheduler:
            self.scheduler.kill()
            self.scheduler.wait()

    def _dask(self, *arguments):
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        environment = os.environ | {
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        with (self.folder / "dask.log").open("ab") as log:
            command = [sys.executable, "-m", "dask", *map(str, arguments), *local]
            return subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)


@pytest.fixture
def cluster(tmp_path_factory):
    """A Dask cluster of two one-thread workers: `.address`, and `.kill_worker()`."""
    running = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        running.start(workers=2)
        yield running
    finally:
        running.stop()
