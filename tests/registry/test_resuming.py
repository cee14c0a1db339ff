"""An observation that is stopped goes on to the result that it would have had."""

import hashlib
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import gateclock
from gateclock.studies.gated.registry import observing

# It prints, and it hangs once the gate is near opening for as long as the file `hold` exists.
HANGING_ENGINE = """
import os, time
from gateclock.engines.gated.reduced import reduced

def train(problem, steps):
    print("training"); os.write(1, b"as C would\\n")
    while problem.start.z > -1 and os.path.exists("hold"):
        time.sleep(0.05)
    return reduced(problem, steps)
"""


@pytest.fixture
def stopped(sealed, in_process, monkeypatch):
    """A registry whose observation with autograd was interrupted in its fourth chunk."""
    train_chunk, orders = observing.train_chunk, []

    def interrupted(order):
        orders.append(order)
        if len(orders) == 4:
            raise KeyboardInterrupt
        return train_chunk(order)

    monkeypatch.setattr(observing, "train_chunk", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gateclock.observe(sealed)
    return sealed, orders


@pytest.mark.slow
def test_a_killed_command_excludes_others_and_then_resumes(cli, python, tmp_path, sealed):
    (tmp_path / "hanging.py").write_text(HANGING_ENGINE)
    whole = shutil.copytree(sealed, tmp_path / "whole")
    assert cli("registry", "observe", whole, "--engine", "hanging.py:train").code == 0

    (tmp_path / "hold").touch()
    command = "-m", "gateclock", "registry", "observe", sealed, "--engine", "hanging.py:train", "--json"
    with subprocess.Popen([sys.executable, *command], cwd=tmp_path, stderr=subprocess.DEVNULL) as running:
        try:
            while not any(sealed.glob(".checkpoints/batch-*.npz")):
                assert running.poll() is None
                time.sleep(0.05)
            assert "another gateclock command" in cli("registry", "observe", sealed).refusal()
        finally:
            running.kill()
    (tmp_path / "hold").unlink()

    resumed = python(*command)
    assert (resumed.code, resumed.json["verdict"]) == (0, "success") and "resuming" in resumed.err
    assert (sealed / "observations.json").read_bytes() == (whole / "observations.json").read_bytes()
    assert not (sealed / ".checkpoints").exists()


def test_autograd_resumes_to_the_same_bits_and_repeats_only_the_lost_chunk(stopped, observed):
    folder, orders = stopped
    gateclock.observe(folder)
    assert (folder / "observations.json").read_bytes() == (observed / "observations.json").read_bytes()
    assert len(orders) == 2 * 4 + 1 and all(len(order.problems) == 2 for order in orders)


def test_another_engine_may_not_finish_the_run(cli, stopped):
    refusal = cli("registry", "observe", stopped[0], "--engine", "reduced").refusal()
    assert "has engine name = 'autograd', not 'reduced'" in refusal


def test_the_file_behind_a_partial_is_what_is_hashed(tmp_path, sealed, in_process):
    source = HANGING_ENGINE + "import functools\nbound = functools.partial(train)\n"
    # The chunks run in this process, where other tests have loaded modules called `mine`.
    (tmp_path / "behind_a_partial.py").write_text(source)
    result = gateclock.observe(sealed, f"{tmp_path}/behind_a_partial.py:bound")
    assert result.engine.source_sha256 == hashlib.sha256(source.encode()).hexdigest()


@pytest.mark.slow
@pytest.mark.parametrize("harm", ["truncated", "edited", "misplaced"])
def test_a_harmed_checkpoint_is_named_and_can_be_trained_again(cli, stopped, observed, harm):
    folder = stopped[0]
    path = folder / ".checkpoints/batch-0-step-600.npz"
    if harm == "truncated":
        path.write_bytes(path.read_bytes()[:-50])
    elif harm == "edited":
        with np.load(path) as stored:
            arrays = dict(stored)
        np.savez(path, **arrays | {"z": arrays["z"] + 1e-9})
    else:
        shutil.copy(path.with_name("batch-0-step-1200.npz"), path)
    assert f"{path} is damaged" in cli("registry", "observe", folder).refusal()
    path.unlink()
    gateclock.observe(folder)
    assert (folder / "observations.json").read_bytes() == (observed / "observations.json").read_bytes()


# It stops, as a killed one would, once the gate is near opening and for as long as the file `hold` exists.
SPLIT_ENGINE = """
import os
from dataclasses import replace
from gateclock.engines.gated.reduced import reduced
import early

def train(problem, steps):
    import late
    assert not (problem.start.z > -1 and os.path.exists("hold"))
    return reduced(replace(problem, eta=problem.eta * early.SCALE * late.SCALE), steps)
"""


@pytest.mark.slow
def test_an_engine_whose_imported_module_has_changed_may_not_finish_the_run(cli, tmp_path, sealed):
    files = {"split.py": SPLIT_ENGINE, "early.py": "SCALE = 1\n", "late.py": "SCALE = 1\n", "hold": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    command = "registry", "observe", sealed, "--engine", "split.py:train"
    assert "raised AssertionError" in cli(*command).refusal()
    (tmp_path / "hold").unlink()
    stored = set(sealed.glob(".checkpoints/*"))

    for module in "early", "late":
        (tmp_path / f"{module}.py").write_text("SCALE = 1.0001\n")
        assert f"predates a change to the module {module};" in cli(*command).refusal()
        assert set(sealed.glob(".checkpoints/*")) == stored
        (tmp_path / f"{module}.py").write_text(files[f"{module}.py"])

    assert cli(*command).code == 0
    modules = gateclock.judge(sealed).engine.modules
    assert modules == {
        name[:-3]: hashlib.sha256(files[name].encode()).hexdigest() for name in list(files)[:3]
    }
    assert modules["late"] in (sealed / "verdict.html").read_text()


@pytest.mark.slow
def test_an_engine_that_ends_its_process_on_import_is_no_success(python, tmp_path, sealed):
    (tmp_path / "leaving.py").write_text("import os\nos._exit(0)\n")
    ended = python("-m", "gateclock", "registry", "observe", sealed, "--engine", "leaving.py:train")
    assert "a worker process was lost" in ended.refusal()
