"""gateclock on released libraries. `make survey` runs it, and docs/survey.md reads its results."""
