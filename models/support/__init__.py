"""Plumbing that every folder uses, and that therefore lies in the lowest one."""
