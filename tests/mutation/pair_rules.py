"""The four usual tests of a pair: five seeds at the example's own size, on results and gradients."""

import torch

from gateclock.properties.pair.baseline import CallBaseline, tensors
from gateclock.properties.pair.calls import observe
from gateclock.properties.pair.example import Recipe
from gateclock.properties.pair.reference_setup import ReferenceSetup

SEEDS = 5


def allclose(got, expected, exact):
    return torch.allclose(got.double(), expected.double(), rtol=1e-4, atol=1e-4)


def assert_close(got, expected, exact):
    torch.testing.assert_close(got, expected)
    return True


def compilers(got, expected, exact):
    ours, theirs = ((side.double() - exact).square().mean().sqrt() for side in (got, expected))
    return allclose(got, expected, exact) or bool(ours <= 3 * theirs + 1e-5)


def flash_attentions(got, expected, exact):
    ours, theirs = ((side.double() - exact).abs().max() for side in (got, expected))
    return bool(ours <= 2 * theirs)


RULES = {
    "allclose at 1e-4": allclose,
    "assert_close": assert_close,
    "torch.compile's rule": compilers,
    "FlashAttention's rule": flash_attentions,
}


def rejections(entry):
    """For each rule, whether it rejects the entry. An exception rejects it."""
    pair, rejected = ReferenceSetup(entry.reference, entry.inputs), dict.fromkeys(RULES, False)
    for seed in range(SEEDS):
        baseline = CallBaseline(pair, pair.variant(Recipe(seed=seed)).call, 0.0)
        expected, exact = tensors(baseline.expected), tensors(baseline.exact)
        got = attempted(lambda call=baseline.call: observe(entry.candidate, call).values)
        for name, rule in RULES.items():
            rejected[name] |= not all(
                attempted(
                    lambda key=key, rule=rule, sides=(got, expected, exact): rule(
                        *(side[key] for side in sides)
                    )
                )
                for key in expected
                # A test compares the gradients that a training step returns, and not those it leaves behind.
                if baseline.call.differentiated or not key.startswith("the gradient")
            )
    return rejected


def attempted(call):
    try:
        return call()
    except Exception:
        return False
