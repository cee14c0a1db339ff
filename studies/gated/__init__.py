"""The gated model's verbs: certify, predict, run, sweep, the registry and the reproduction."""
