"""A Problem refuses what is outside the domain."""

from dataclasses import replace

import pytest

import gateclock


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"y_train": [1 + 1e-9]}, "not phi_train @ theta"),
        ({"phi_train": [[1e200]], "theta": [1e200]}, "not phi_train @ theta"),
        ({"phi_heldout": [[1.0, 2.0]]}, "phi_heldout has shape"),
        ({"y_heldout": [float("nan")]}, "not a finite number"),
        ({"p": 1.5}, "p must be a whole number"),
        ({"eta": 0}, "eta must be above 0"),
        ({"lambda_m": -1}, "lambda_m must be at least 0"),
        ({"gate": "froze"}, "did you mean 'frozen'"),
    ],
)
def test_a_problem_outside_the_domain_is_refused(change, cause):
    with pytest.raises(gateclock.InputError, match=cause):
        replace(gateclock.problem("p1"), **change)
