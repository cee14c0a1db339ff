import shutil
import textwrap
from pathlib import Path

import pytest

from gateclock.checking.job import Job, targets_of

PLAIN = Path(__file__).parents[1] / "catalogue" / "plain.py"


@pytest.fixture
def one_property():
    """Run a single property on an engine, and return its result."""

    def run(engine, name, *, out=None, explain=True, **options):
        with Job(targets_of(engine, None, **options), seed=0, out=out, explain=explain) as job:
            (step,) = (step for step in job.steps if step.id.endswith(f"-{name}"))
            return step.run().result

    return run


@pytest.fixture
def engine_file(tmp_path):
    """Write a user's engine, which may call the correct `train`, and return its name as an ENGINE."""

    def write(body):
        shutil.copy(PLAIN, tmp_path / "correct_trainer.py")
        header = "import dataclasses, os, sys, time\nfrom correct_trainer import train\n\n"
        (tmp_path / "mine.py").write_text(header + textwrap.dedent(body))
        return f"{tmp_path / 'mine.py'}:engine"

    return write
