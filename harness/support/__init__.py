"""Plumbing for the harness: files, processes, the terminal and HTML pages."""
