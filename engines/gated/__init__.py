"""The gated model's built-in engines, by name. Each is imported only when it is asked for."""

BUILT_IN = {name: f"{__name__}.{name}:{name}" for name in ("reduced", "autograd", "modal", "exact")}
