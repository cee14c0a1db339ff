"""Checking, fuzzing and replaying any engine of any model."""
