"""Narrowing a failing run down to what it needs, and saying what that is."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.model import Case, Retry
from gateclock.properties.optimizer.comparer import SHORT, RunDisagreement
from gateclock.properties.optimizer.run_driver import OptimizerRun

Change = Callable[[OptimizerRun], OptimizerRun]
_CLEAR = 5.0
_SMALL = 2.0**-13


def narrowed(retry: Retry, case: Case, fault: Fault) -> tuple[Case, str]:
    """The plainest run found that still fails, and a phrase that says what is left of the first."""
    if isinstance(fault, RunDisagreement):
        case = replace(case, problem=fault.both.run)
    # Each try of a long run would take seconds.
    if (fault.step or case.steps) <= SHORT:
        case = replace(case, steps=min(case.steps, SHORT))
        if _clearness(fault) < _CLEAR:
            louder = replace(case, problem=with_small_gradients(case.problem))
            if (found := retry(louder)) and _clearness(found) >= _CLEAR:
                case, fault = louder, found
        for change in _changes(case.problem, fault):
            plainer = replace(case, problem=change(case.problem))
            found = _form(plainer.problem) != _form(case.problem) and retry(plainer)
            if found and _clearness(found) >= _clearness(fault):
                case, fault = plainer, found
    case = replace(case, steps=fault.step or case.steps)
    return case, _phrase(case.problem, case.steps)


def with_small_gradients(run: OptimizerRun) -> OptimizerRun:
    """`run` with gradients nearer to epsilon, where a mistake about it is plain."""
    weights = tuple(replace(weight, gradients=weight.gradients * _SMALL) for weight in run.weights)
    return replace(run, weights=weights, remark=f"{run.remark} scaled by {_SMALL:.0e}".strip())


def _clearness(fault: Fault) -> float:
    """A case that only just fails convinces nobody, so narrowing keeps some of the gap in hand."""
    entry = fault.entry if isinstance(fault, RunDisagreement) else None
    return min(entry.ratio, _CLEAR) if entry else _CLEAR


def _changes(run: OptimizerRun, fault: Fault) -> Iterator[Change]:
    def each(**fields: Any) -> Change:
        return lambda run: replace(run, weights=tuple(replace(weight, **fields) for weight in run.weights))

    def without(names: list[str]) -> Change:
        return lambda run: replace(run, settings={k: v for k, v in run.settings.items() if k not in names})

    yield lambda run: replace(each(group=0)(run), groups=())
    if isinstance(fault, RunDisagreement) and fault.entry and fault.kind is not FailureKind.LEAK:
        yield lambda run: run if run.groups else replace(run, weights=(run.weights[fault.weight],))
    yield lambda run: replace(run, rates=())
    yield lambda run: replace(each(state_like=None)(run), resumes=())
    yield lambda run: replace(run, reuses_gradients=False)
    yield from (each(missing=()), each(gradient_like=None), each(state_like=None))
    yield lambda run: replace(run, weights=tuple(replace(w, start=w.start.contiguous()) for w in run.weights))
    yield without(list(run.settings))
    yield from (without([name]) for name in run.settings)


def _form(run: OptimizerRun) -> tuple[int, str]:
    return len(run.weights), _phrase(run, max(run.watched))


def _phrase(run: OptimizerRun, steps: int) -> str:
    weights = run.weights
    shapes = [str(tuple(weight.start.shape)) for weight in weights]
    dtypes = dict.fromkeys(str(weight.start.dtype).removeprefix("torch.") for weight in weights)
    needs = {
        ", ".join(f"{name}={value!r}" for name, value in run.settings.items()): run.settings,
        f"gradients {run.remark}": run.remark,
        "a gradient missing on some steps": any(weight.missing for weight in weights),
        "gradients written into the last one's memory": run.reuses_gradients,
        f"a weight with strides {weights[0].start.stride()}": not weights[0].start.is_contiguous(),
        "a gradient whose strides are not its weight's": any(w.gradient_like is not None for w in weights),
        "loaded state whose strides are not its weight's": any(w.state_like is not None for w in weights),
        "parameter groups": run.groups,
        "a scheduled learning rate": run.rates,
        f"a resume before step {min(run.resumes, default=0)}": run.resumes,
    }
    listed = "; ".join(words for words, holds in needs.items() if holds) or "the default settings"
    held = f"a weight of shape {shapes[0]}" if len(weights) == 1 else f"{len(weights)} weights"
    return f"by step {steps:,}, on {held} in {' and '.join(dtypes)}, with {listed}"
