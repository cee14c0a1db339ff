"""Scores the default check, and three fixed-tolerance rules, on the catalogue and on mechanical mutants."""
