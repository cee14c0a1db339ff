"""Whether the candidate's results have the names, shapes and dtypes of the reference's."""

from torch import Tensor

from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.pair.baseline import CallBaseline
from gateclock.properties.pair.calls import Observed
from gateclock.properties.pair.float_formats import unit_of
from gateclock.properties.pair.nests import named, same_bits, tensor_of
from gateclock.support.errors import listed


def matched(baseline: CallBaseline, got: Observed, declared: float) -> dict[str, Tensor]:
    """The tensors of `got` that are to be compared, or a Fault. `declared` is as in `CallBaseline`."""
    expected = baseline.expected
    for name in got.values.keys() - expected.values.keys():
        _require_harmless(baseline, name, got)
    found = {}
    for name, theirs in expected.values.items():
        ours = got.values.get(name)
        if name not in got.values:
            _require_excused(baseline, name, got)
        elif not isinstance(theirs, Tensor) or not isinstance(ours, Tensor):
            if not same_bits(ours, theirs):
                raise Fault(FailureKind.MALFORMED, f"{name} is {_kind(ours)}, not {_kind(theirs)}")
        elif ours.shape != theirs.shape:
            raise Fault(
                FailureKind.MALFORMED, f"{name} has shape {tuple(ours.shape)}, not {tuple(theirs.shape)}"
            )
        elif not _dtypes_agree(name, got, expected, declared):
            raise Fault(FailureKind.MALFORMED, f"{name} has dtype {ours.dtype}, not {theirs.dtype}")
        elif not _is_returned_instead(baseline, name, got):
            found[name] = ours
    return found


def _kind(value: object) -> str:
    return "a tensor" if isinstance(value, Tensor) else repr(value)[:60]


def _dtypes_agree(name: str, got: Observed, expected: Observed, declared: float) -> bool:
    ours, theirs = got.values[name].dtype, expected.values[name].dtype
    if ours == theirs:
        return True
    if ours.is_floating_point != theirs.is_floating_point:
        return False
    if name in (*got.numbers, *expected.numbers):
        return True
    # JAX's integers have 32 bits; and autocast returns the precision that it was given.
    return unit_of(ours) == declared if ours.is_floating_point else name in got.arrays


def _require_harmless(baseline: CallBaseline, name: str, got: Observed) -> None:
    """Of something that the candidate gave and the reference did not."""
    if what := got.writes.get(name):
        raise Fault(
            FailureKind.INPUT_CHANGED, f"the candidate wrote to {what}, which the reference leaves alone"
        )
    if name not in got.gradients:
        raise _other_form(baseline, got)
    # A training step may leave its gradients behind, or clear them.
    if baseline.call.differentiated and got.values[name].any():
        raise Fault(FailureKind.ANOTHER_FUNCTION, f"{name} is not zero, and the reference gives none")


def _require_excused(baseline: CallBaseline, name: str, got: Observed) -> None:
    """Of something that the reference gave and the candidate did not."""
    expected = baseline.expected
    if name not in expected.gradients:
        raise _other_form(baseline, got)
    theirs, source = expected.values[name], expected.gradients[name]
    returned = any(getattr(expected.values[one], "shape", None) == theirs.shape for one in expected.results)
    left_behind = baseline.pair.profile.trains and (returned or source in baseline.call.written)
    if theirs.any() and not left_behind:
        raise Fault(
            FailureKind.MALFORMED,
            f"the candidate gives {source} no gradient; if it is for the forward pass only, "
            "take requires_grad out of the inputs",
        )


def _is_returned_instead(baseline: CallBaseline, name: str, got: Observed) -> bool:
    """A port to immutable arrays returns what the reference both updates in place and returns."""
    if not (got.arrays and name in got.writes):
        return False
    before = tensor_of(named(baseline.call.arguments).get(got.writes[name]))
    expected = baseline.expected.values
    return same_bits(got.values[name], before) and any(
        same_bits(expected[name], expected[one]) for one in got.arrays if one in expected
    )


def _other_form(baseline: CallBaseline, got: Observed) -> Fault:
    ours, theirs = (listed(side.results) or "nothing" for side in (got, baseline.expected))
    only = sorted(got.values.keys() ^ baseline.expected.values.keys())[0]
    return Fault(
        FailureKind.MALFORMED,
        f"only one side has {only}: the candidate gives {ours}, and the reference {theirs}",
    )
