"""The quasiregular paper's experiments, run now and set beside the published ones."""
