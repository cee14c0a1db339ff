"""One run of either side: natively or under a shadow, and with a refusal told from a crash."""

import dis
import sys
import traceback
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field

from torch import Tensor

from gateclock.properties.optimizer.run_driver import Maker, OptimizerRun, drive_optax, drive_torch
from gateclock.properties.optimizer.settings import SWITCHES
from gateclock.properties.optimizer.signatures import Signature, signature_of
from gateclock.properties.pair.calls import isolated_state, seed_torch
from gateclock.properties.pair.dispatch_mode import TooMuchWork
from gateclock.properties.pair.shadow import Shadow
from gateclock.support.errors import InputError, unknown

# An error that one of these raises is about an operation, and is not the optimizer's own refusal.
_FOUNDATIONS = frozenset({"torch", "jax", "jaxlib", "numpy", "numba", "triton", *sys.stdlib_module_names})
_MOST_OPERATIONS, _REASON_LENGTH = 20_000, 200


@dataclass
class Answer:
    """What a side gave: each weight at the watched steps, by name; or why it did not run."""

    values: dict[str, Tensor] = field(default_factory=dict)
    state_bytes: tuple[int, int] = (0, 0)
    refusal: str = ""
    # Of a shadowed run; see `Shadow`.
    saw_all: bool = True
    outside: float = 0.0
    coarsest: float = 0.0


class OptimizerAsEngine:
    """The `candidate` as the harness calls it. A run with no weights asks for its signature.

    `fixed` names the user's settings, each of which it or the `reference` must take.
    """

    def __init__(self, candidate: Maker, fixed: Iterable[str], reference: Signature) -> None:
        self._candidate = candidate
        with isolated_state():
            self._signature = own = signature_of(candidate, "candidate")
        known = [*own.names, *(name for name in reference.names if name not in SWITCHES)]
        for name in fixed:
            if name not in known and not own.is_open:
                raise unknown("setting", name, known)
        for name in own.required:
            if own.defaults[name] is None and name not in [*fixed, *reference.names]:
                raise InputError(f"the candidate needs a value for {name}; give it with --set {name}=VALUE")

    def __call__(self, run: OptimizerRun, steps: int) -> Answer | Signature:
        if not run.weights:
            return self._signature
        if run.shadowed_at:
            try:
                return answer(self._candidate, run, steps, Shadow(run.shadowed_at, guard=_MOST_OPERATIONS))
            except Exception, TooMuchWork:  # it has run without the shadow, so this is no fault of its own
                return Answer(saw_all=False)
        try:
            return answer(self._candidate, run, steps, is_optax=self._signature.is_optax)
        except Exception as error:
            if self._signature.is_optax and run.rates and isinstance(error, TypeError | ValueError):
                return Answer(refusal="it takes no schedule as its learning rate")
            if not _is_refusal(error):
                raise
            return Answer(refusal=reason_of(error))


def answer(
    maker: Maker, run: OptimizerRun, steps: int, shadow: Shadow | None = None, *, is_optax: bool = False
) -> Answer:
    """Take `steps` steps of `run`. With a `shadow`, the weights are read from it."""
    with ExitStack() as stack:
        stack.enter_context(isolated_state())
        seed_torch(0)
        if shadow:
            for weight in run.weights:
                shadow.adopt(weight.start)
                shadow.adopt(weight.gradients)
            stack.enter_context(shadow.following())
        course = (drive_optax if is_optax else drive_torch)(maker, run, steps)
    values = {f"weight {at}": shadow.of(one) if shadow else one for at, one in enumerate(course.weights)}
    if not shadow:
        return Answer(values, course.state_bytes)
    return Answer(values, saw_all=shadow.saw_all, outside=shadow.outside, coarsest=shadow.coarsest)


def reason_of(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:_REASON_LENGTH]}"


def _is_refusal(error: Exception) -> bool:
    """Whether the optimizer's own code raised `error` on purpose, and said why."""
    if isinstance(error, NotImplementedError):
        return True
    if not isinstance(error, ValueError | TypeError | RuntimeError | AssertionError) or not str(error):
        return False
    *_, (frame, _) = traceback.walk_tb(last := error.__traceback__)
    while last and last.tb_next:
        last = last.tb_next
    module = str(frame.f_globals.get("__name__"))
    is_own = module.startswith("torch.optim.") or module.partition(".")[0] not in _FOUNDATIONS
    return is_own and last is not None and dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
