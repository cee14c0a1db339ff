"""Optimizers that make one familiar mistake, for a failing candidate to be compared with."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from gateclock.properties.optimizer.run_driver import Maker
from gateclock.properties.optimizer_mistakes import AdamStep, Mistake

DECAYS = (
    Mistake.DECAY_COUPLED,
    Mistake.DECAY_DECOUPLED,
    Mistake.DECAY_LATE,
    Mistake.DECAY_UNSCALED,
    Mistake.DECAY_TWICE,
)
ADAM_MISTAKES = (
    *dict(AdamStep(1.0, 0.5, 0.5, 1.0, 2, 1.0, 1.0, 1.0, 1.0).mistaken()),
    Mistake.COUNT_CAPPED,
    Mistake.COUNT_SHARED,
    Mistake.MAXIMUM_LATE,
)
_BFLOAT16_COUNT = 256


def decaying(reference: Maker, mistake: Mistake, params: Any, *, weight_decay: float, **settings: Any) -> Any:
    """The reference with no decay of its own, and the decay of `mistake` around each step."""
    optimizer = reference(params, weight_decay=0.0, **settings)

    @torch.no_grad()
    def decay(optimizer: Any, *_: Any) -> None:
        for group in optimizer.param_groups:
            rate = 1.0 if mistake is Mistake.DECAY_UNSCALED else group["lr"]
            for param in (param for param in group["params"] if param.grad is not None):
                if mistake is Mistake.DECAY_COUPLED:
                    param.grad.add_(param, alpha=-weight_decay if group.get("maximize") else weight_decay)
                else:
                    param.mul_((1 - rate * weight_decay) ** (2 if mistake is Mistake.DECAY_TWICE else 1))

    is_late = mistake is Mistake.DECAY_LATE
    (optimizer.register_step_post_hook if is_late else optimizer.register_step_pre_hook)(decay)
    return optimizer


class _AddedUnderRoots(TorchFunctionMode):
    def __init__(self, epsilon: float) -> None:
        self._epsilon = epsilon

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (torch.sqrt, torch.Tensor.sqrt, torch.Tensor.sqrt_):
            args = (args[0] + self._epsilon,)
        return function(*args, **(kwargs or {}))


def rooted(reference: Maker, params: Any, *, eps: float, **settings: Any) -> Any:
    """The reference with no epsilon of its own, and `eps` added under each square root."""
    optimizer = reference(params, eps=0.0, **settings)
    step = optimizer.step

    def step_with_roots() -> None:
        with _AddedUnderRoots(eps):
            step()

    optimizer.step = step_with_roots
    return optimizer


def counting_calls(reference: Maker, params: Any, **settings: Any) -> Any:
    """The reference, with each weight's count set to the number of calls so far."""
    optimizer, calls = reference(params, **settings), itertools.count()

    def set_counts(optimizer: Any, *_: Any) -> None:
        made = next(calls)
        for state in optimizer.state.values():
            state["step"] = state["step"] * 0 + made

    optimizer.register_step_pre_hook(set_counts)
    return optimizer


def forgetful(reference: Maker, key: str | None, params: Any, **settings: Any) -> Any:
    """The reference, which on loading loses one `key` of each weight's state, or with None all of it."""
    optimizer = reference(params, **settings)
    load = optimizer.load_state_dict

    def load_less(saved: dict[str, Any]) -> None:
        if key:
            load(saved | {"state": {at: one | {key: one[key] * 0} for at, one in saved["state"].items()}})
        else:
            load(saved | {"state": optimizer.state_dict()["state"]})

    optimizer.load_state_dict = load_less
    return optimizer


class MistakenAdam(torch.optim.Optimizer):
    """Adam with torch's settings, in float64. It makes `mistake`, if one is given."""

    def __init__(
        self, params: Iterable[Any], *, is_decoupled: bool, mistake: Mistake | None = None, **settings: Any
    ) -> None:
        super().__init__(params, settings | {"calls": 0})
        self._is_decoupled, self._mistake = is_decoupled, mistake

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            group["calls"] += 1
            for param in (param for param in group["params"] if param.grad is not None):
                param.data.copy_(torch.as_tensor(self._stepped(param, group), device="cpu"))

    def _stepped(self, param: Any, group: dict[str, Any]) -> Any:
        weight, g = param.detach().double().numpy(), param.grad.double().numpy()
        (beta1, beta2), decay, mistake = group["betas"], group.get("weight_decay", 0), self._mistake
        g = -g if group.get("maximize") else g
        if self._is_decoupled:
            weight = weight * (1 - group["lr"] * decay)
        else:
            g = g + decay * weight
        count, m, v, peak = self.state[param].get("all", (0, 0 * g, 0 * g, 0 * g))
        count, new_m, new_v = count + 1, beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        counts = {Mistake.COUNT_SHARED: group["calls"], Mistake.COUNT_CAPPED: min(count, _BFLOAT16_COUNT)}
        correction = 1 - beta2**count if mistake is Mistake.MAXIMUM_LATE else 1.0
        peak = np.maximum(peak, new_v / correction)
        self.state[param]["all"] = count, new_m, new_v, peak
        used = peak * correction if group.get("amsgrad") else new_v
        count = counts.get(mistake, count) if mistake else count
        step = AdamStep(group["lr"], beta1, beta2, group["eps"], count, new_m, used, m, v)
        return weight - next((update for one, update in step.mistaken() if one is mistake), step.update())
