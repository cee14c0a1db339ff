"""The gated model: a memory path and a rule path, mixed by one learned gate."""
