"""What must hold of an engine for the gated model."""
