"""The quasiregular model's built-in engines, by name. Each is imported only when it is asked for."""

BUILT_IN = {name: f"{__name__}.{name}:{name}" for name in ("autograd", "backprop", "exact")} | {
    "backprop-float32": f"{__name__}.backprop:backprop_float32"
}
