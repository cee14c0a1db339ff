"""Long lists of cases, of which `make test` runs a sample and `make mutation` the rest."""

import pytest


def one_in(count, values):
    """The parameters `values`, with all but one in `count` marked exhaustive."""
    return [
        pytest.param(one, marks=[pytest.mark.exhaustive] * bool(at % count)) for at, one in enumerate(values)
    ]
