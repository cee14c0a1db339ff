"""What must hold of an engine, the cases it is tried on, and the error bounds."""

BUILT_IN_MODELS = {name: f"{__name__}.{name}.model:MODEL" for name in ("gated", "quasiregular")}
DEFAULT_MODEL = "gated"
