import pytest

from gateclock.checking.job import Job, targets_of
from gateclock.checking.pair_options import model_or_pair


@pytest.fixture
def checked():
    """Run a single property of a pair, and return its result."""

    def run(name, candidate, reference, inputs, *, precision=None, out=None, pin=(), vary=None):
        pairing = model_or_pair(None, reference, inputs, pin, vary)
        with Job(targets_of(candidate, pairing, precision), seed=0, out=out) as job:
            (step,) = (step for step in job.steps if step.id.endswith(f"-{name}"))
            return step.run().result

    return run
