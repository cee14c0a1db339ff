"""The gate-clock paper's results, computed now and set beside the published ones."""
