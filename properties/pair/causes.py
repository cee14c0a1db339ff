"""The cause of a disagreement. A guess is given only when an experiment confirms it."""

import linecache
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gateclock.properties.findings import Cause, CauseKind, FailureKind
from gateclock.properties.pair.allowances import gaps
from gateclock.properties.pair.baseline import CallBaseline, Rejected, tensors
from gateclock.properties.pair.changes import like, number
from gateclock.properties.pair.domains import FREE
from gateclock.properties.pair.float_formats import name_of_unit, unit_of
from gateclock.properties.pair.judgement import BothCalls, Disagreement, Judgement
from gateclock.properties.pair.nests import named, same_bits
from gateclock.properties.pair.operations import describe

# A fit to fewer entries than this could be chance.
_EVIDENCE = 4
_FITTING_WORK, _FITTING_STEPS, _PROBES = 40_000, 8, 12
_ARITHMETIC = ("add", "sub", "rsub", "mul", "div")


def cause_of(fault: Disagreement, other: Callable[[], Disagreement | None], is_plain: bool) -> Cause | None:
    """The cause of `fault`. `other()` gives the same failure on other random values, to confirm a fit.

    A tail is looked for only if the case `is_plain`, since a change of values may single out the last row.
    """
    both, failed = fault.both, fault.judgement
    if failed.failing[0].quantity not in both.got:
        return Cause(CauseKind.OTHER, "equal entries are each counted in full, or not at all", "ties")
    if failed.kind is FailureKind.NONFINITE or fault.kind is FailureKind.LEAK:
        return _lower_precision(both, failed)
    for guess in (_lower_precision, _upstream_ignored, *[_tail_wrong, _tail_ignored] * is_plain):
        if cause := guess(both, failed):
            return cause
    if failed.kind is not FailureKind.LOST_DIGITS:
        for fit in (_constant, _factor):
            if (
                (cause := fit(both, failed))
                and (again := other())
                and fit(again.both, again.judgement) == cause
            ):
                return cause
    return None


def _lower_precision(both: BothCalls, failed: Judgement) -> Cause | None:
    baseline, worst = both.baseline, failed.failing[0]
    lower = 0.0 if both.observed.arrays else both.shadowed.coarsest
    ours, theirs = both.got[worst.quantity], baseline.expected.values[worst.quantity]
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        if _fits(ours, dtype) and not _fits(theirs, dtype) and ours.unique().numel() >= 8:
            lower = max(lower, unit_of(dtype))
    if lower <= baseline.precision:
        return None
    # It may have another fault besides, so the gap must be no more than the lower precision explains.
    loosely = BothCalls(CallBaseline(baseline.pair, baseline.call, lower), both.run, lower)
    if failed.kind is not FailureKind.NONFINITE and loosely.judge()[-1].kind:
        return None
    name = name_of_unit(lower)
    remedy = f'; if that is meant, declare(precision="{name}")' * (name != "float8")
    return Cause(
        CauseKind.LOWER_PRECISION, f"a lower precision: the candidate passes through {name}{remedy}", name
    )


def _fits(values: Tensor, dtype: torch.dtype) -> bool:
    return values.is_floating_point() and same_bits(values.to(dtype).to(values.dtype), values)


def _upstream_ignored(both: BothCalls, failed: Judgement) -> Cause | None:
    call, name = both.baseline.call, failed.failing[0].quantity
    if not (call.differentiated and name in both.observed.gradients and both.got[name].any()):
        return None
    if not same_bits(
        both.run(replace(call, upstream_scale=3 * call.upstream_scale)).values.get(name), both.got[name]
    ):
        return None
    return Cause(
        CauseKind.TERM_MISSING, f"{name} stays the same when the upstream gradient is tripled", "upstream"
    )


def _first_wrong(both: BothCalls, failed: Judgement) -> str:
    """The worst result of the forward pass if there is one, since a gradient inherits its fault."""
    return min((one.quantity for one in failed.failing), key=lambda name: name in both.observed.gradients)


def _tail_wrong(both: BothCalls, failed: Judgement) -> Cause | None:
    name = _first_wrong(both, failed)
    wrong = failed.allowance.exceeded(name, failed.got[name])
    for axis, length in enumerate(wrong.shape):
        shares = wrong.movedim(axis, 0).reshape(length, -1).float().mean(1)
        first = int((shares > 0).int().argmax())
        if first >= max(_EVIDENCE, length // 2) and shares[first:].min() > 0.5 and wrong.sum() >= _EVIDENCE:
            tail = f"last {length - first} of {length} along axis {axis}"
            text = f"a tail of entries: {name} is right but for its {tail}"
            return Cause(CauseKind.LOCATED, text, name)
    return None


def _tail_ignored(both: BothCalls, failed: Judgement) -> Cause | None:
    """Whether an input's last entries move the reference's result, and leave most of the candidate's."""
    baseline, name = both.baseline, _first_wrong(both, failed)
    example, leaves = baseline.pair.example, named(baseline.call.arguments)
    axes = [
        (leaf, axis, length)
        for leaf, domain in example.domains.items()
        if domain in FREE and leaf in leaves
        for axis, length in enumerate(leaves[leaf].shape)
        if length > _EVIDENCE
    ]

    def moved(leaf: str, axis: int, count: int) -> Any:
        """The call with other values in the entry that is `count` from the end."""

        def shift(values: Tensor) -> Tensor:
            shifted = values.detach().clone()
            shifted.narrow(axis, -count, 1).mul_(3).add_(values.detach().abs().max())
            return like(values, shifted)

        return replace(baseline.call, arguments=example.altered(baseline.call.arguments, [leaf], shift))

    def ignores(leaf: str, axis: int, count: int) -> bool:
        call = moved(leaf, axis, count)
        theirs, ours = (
            CallBaseline(baseline.pair, call, 0.0).expected.values[name],
            both.run(call).values[name],
        )
        if not theirs.shape == ours.shape == both.got[name].shape:
            return False
        should_move = baseline.digits.exceeded(name, theirs)
        stays = (ours == both.got[name]).to(should_move.device)
        return bool(2 * (should_move & stays).sum() > should_move.sum())

    for leaf, axis, length in axes[: min(_PROBES, int(_FITTING_WORK / baseline.pair.profile.work))]:
        with suppress(Rejected):
            if ignores(leaf, axis, 1) and not ignores(leaf, axis, length):
                low, high = 1, length
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (middle, high) if ignores(leaf, axis, middle) else (low, middle)
                tail = f"last {low} of {length} along axis {axis}"
                text = f"a tail of entries left out: {name} ignores the {tail} of {leaf}"
                return Cause(CauseKind.TERM_MISSING, text, leaf)
    return None


def _factor(both: BothCalls, failed: Judgement) -> Cause | None:
    factors = {}
    if any(failed.got[excess.quantity].is_complex() for excess in failed.failing):
        return None
    for excess in failed.failing:
        ours, theirs = (
            side[excess.quantity].double().flatten() for side in (failed.got, failed.allowance.centre)
        )
        factor = float(ours.to(theirs.device) @ theirs / (theirs @ theirs))
        allowed = failed.allowance.allowed(excess.quantity).flatten() * max(abs(factor), 1.0)
        # The allowance must be small beside the gap, or any factor would fit.
        if excess.ratio < 4 or not (gaps(ours, theirs * factor) <= allowed).all():
            return None
        factors[excess.quantity] = (
            f"1 {'+-'[factor < 1]} {number(float(f'{abs(factor - 1):.2g}'))}"
            if abs(factor - 1) < 0.01
            else f"{factor:.3g}"
        )
    if len(set(factors.values())) > 1:
        return None
    shared, names = next(iter(factors.values())), sorted(factors)
    return Cause(
        CauseKind.TERM_SCALED,
        f"a factor: {names[0]}{' and others' * (len(names) > 1)} is the reference's times {shared}",
        names[0],
    )


def _constant(both: BothCalls, failed: Judgement) -> Cause | None:
    """Whether another value of one Python number makes the reference agree with the candidate."""
    baseline = both.baseline
    lines: dict[float, str | None] = {}

    def note_line(value: float) -> float:
        lines[value] = lines.get(value) or _users_line()
        return value

    def run(change: Callable[[float], float]) -> Mapping[str, Tensor]:
        observed = baseline.shadowed(edit=lambda op, args, kwargs: _with_constants(op, args, kwargs, change))
        return tensors(observed) if observed else {}

    start = run(note_line)
    got = {name: value for name, value in failed.got.items() if value.is_floating_point() and value.numel()}
    if not got.keys() <= start.keys() or failed.failing[0].ratio < 4:
        return None
    weights = {name: 1 / failed.allowance.allowed(name).double() for name in got}

    def residuals(old: float, new: float) -> Tensor | None:
        moved = start if old == new else run(lambda value: new if value == old else value)
        if any(name not in moved or moved[name].shape != got[name].shape for name in got):
            return None
        scaled = [
            ((got[name].to(weights[name].device) - moved[name]) * weights[name]).flatten() for name in got
        ]
        return (
            torch.cat(scaled).nan_to_num(0.0, 0.0, 0.0)
            if all(moved[name].isnan().sum() <= start[name].isnan().sum() for name in got)
            else None
        )

    constants = [value for value, line in lines.items() if line and value not in (0, 1) and abs(value) < 1e30]
    if len(constants) * _FITTING_STEPS * baseline.pair.profile.work > 4 * _FITTING_WORK:
        return None
    fits = {old: new for old in constants if (new := _fitted(old, partial(residuals, old))) is not None}
    if len(fits) != 1:
        return None
    ((old, new),) = fits.items()
    text = f"a constant: it has {number(new, 9)} where the reference has {number(old, 9)}, at {lines[old]}"
    return Cause(CauseKind.TERM_SCALED, text, str(lines[old]))


def _fitted(start: float, residuals: Callable[[float], Tensor | None]) -> float | None:
    """The shortest number at which every residual is within 1, by secant steps on their squares."""
    old, new = start, start * 0.999
    before = residuals(old)
    for _ in range(_FITTING_STEPS):
        now = residuals(new)
        if now is None and before is not None:  # it overshot into values that the reference cannot take
            new = new / 2 + old / 2 if new * old > 0 else old / 10
            continue
        if before is None or now is None or not (slope := now - before).any():
            return None
        step = float(now @ slope / (slope @ slope)) * (new - old)
        old, new, before = new, new - step, now
        if abs(step) < 1e-9 * abs(new) or now.abs().max() < 0.01:
            break
    for value in (0.0, *(float(f"{new:.{digits}e}") for digits in range(9))):
        if (left := residuals(value)) is not None and left.abs().max() <= 1:
            return value if value != start else None
        if value and before is not None and before.abs().max() > 1:
            break
    return None


def _with_constants(
    op: Any, args: Sequence[Any], kwargs: dict[str, Any], change: Callable[[float], float]
) -> Any:
    is_arithmetic = describe(op).name in _ARITHMETIC

    def edited(value: Any) -> Any:
        return change(value) if isinstance(value, float) or (is_arithmetic and type(value) is int) else value

    return op(*map(edited, args), **{name: edited(value) for name, value in kwargs.items()})


def _users_line() -> str | None:
    """The innermost line outside torch and this package, as `file.py:12: the code`."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "_forward_and_back":
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in ("torch", "gateclock"):
            file, line = frame.f_code.co_filename, frame.f_lineno
            return ": ".join(
                filter(None, [f"{Path(file).name}:{line}", linecache.getline(file, line).strip()[:120]])
            )
        frame = frame.f_back
    return None
