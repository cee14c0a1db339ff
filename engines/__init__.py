"""The adapter interface, and one engine a file. Engines share no arithmetic, not even a sigmoid."""
