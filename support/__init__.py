"""Plumbing that knows no model and no check: files, processes, arrays, compiling and pages."""
