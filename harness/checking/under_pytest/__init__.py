"""A check under pytest: `suite`, the tests that its steps become, their collection and their report."""
