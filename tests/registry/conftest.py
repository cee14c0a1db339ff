"""A short registry of development tasks, sealed and observed once, and copied for each test."""

import shutil

import pytest

from gateclock.studies.gated.registry import observing, sealing

PLAN = """
name = "Short"

[tasks.scalar]

[tasks.small]
task = "dense"
n = 40
k = 3

[profiles.linear]
beta = 6
eta = 0.12
lambda_m = 0.05
lambda_z = 0.1
z0 = -3
steps = 2400

[profiles.square]
p = 2
beta = 3
eta = 0.12
lambda_m = 0.05
lambda_z = 0.1
z0 = -3
steps = 2400

[thresholds]
window = 50
min_delay = 100
max_width = 0.7
min_tail = 100
"""


@pytest.fixture(scope="session")
def plan():
    return PLAN


def _without_workers(patch):
    for module in (sealing, observing):
        patch.setattr(module, "completed", lambda function, items: enumerate(map(function, items)))


@pytest.fixture
def in_process(monkeypatch):
    """Starting workers costs more than these registries do. The test of a kill uses real ones."""
    _without_workers(monkeypatch)


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    home = tmp_path_factory.mktemp("registries")
    (home / "plan.toml").write_text(PLAN)
    with pytest.MonkeyPatch.context() as patch:
        _without_workers(patch)
        sealing.seal(home / "sealed", home / "plan.toml")
        observing.observe(shutil.copytree(home / "sealed", home / "observed"))
    return home


@pytest.fixture
def sealed(originals, tmp_path):
    return shutil.copytree(originals / "sealed", tmp_path / "sealed")


@pytest.fixture
def observed(originals, tmp_path):
    return shutil.copytree(originals / "observed", tmp_path / "observed")
