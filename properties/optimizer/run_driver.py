"""Taking an optimizer through a run whose gradients are given as data. It imports nothing of gateclock."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

Maker = Callable[..., Any]
# JAX compiles each operation for each shape and dtype. Past these, one compilation of the step costs less.
_EAGER_FORMS, _EAGER_STEPS = 2, 100


@dataclass(frozen=True)
class Weight:
    """One tensor that is trained. `gradients[t - 1]` is its gradient at step t, unless t is `missing`."""

    start: Tensor
    gradients: Tensor
    missing: tuple[int, ...] = ()
    group: int = 0
    # Tensors whose layout in memory the gradient takes, and the state when it is loaded.
    gradient_like: Tensor | None = None
    state_like: Tensor | None = None


@dataclass(frozen=True)
class OptimizerRun:
    """What is asked of an optimizer. Steps count from 1."""

    weights: tuple[Weight, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    # The settings that each parameter group has of its own. With none, the weights are passed as a list.
    groups: tuple[dict[str, Any], ...] = ()
    # The factor on the learning rate at each step, if a scheduler changes it.
    rates: tuple[float, ...] = ()
    # The steps before which a new optimizer takes over, through `state_dict`.
    resumes: tuple[int, ...] = ()
    # Whether three gradients in four are written into the last one's memory, as accumulation does.
    reuses_gradients: bool = True
    # The steps after which the weights are read.
    watched: tuple[int, ...] = ()
    # What is unusual about the gradients, in words.
    remark: str = ""
    # If set, the weights are read from their float64 shadow, and this is the run's unit roundoff.
    shadowed_at: float = 0.0


@dataclass
class Course:
    """What a run gave: each weight at the watched steps, stacked."""

    weights: list[Tensor]
    # The bytes of the widest float in the state, before the last resume and after it.
    state_bytes: tuple[int, int] = (0, 0)


def drive_torch(maker: Maker, run: OptimizerRun, steps: int) -> Course:
    """Take `steps` steps of `run` with the optimizer `maker(params, **settings)`."""
    params = [torch.nn.Parameter(_laid_out(weight.start, weight.start)) for weight in run.weights]
    optimizer, course, seen = _made(maker, run, params), Course([]), []
    rates = [group["lr"] * 1 for group in optimizer.param_groups] if run.rates else []
    for step in range(1, steps + 1):
        if run.rates and run.rates[step - 1] != (run.rates[step - 2] if step > 1 else 1):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                if isinstance(group["lr"], Tensor):
                    group["lr"].fill_(rate * run.rates[step - 1])
                else:
                    group["lr"] = rate * run.rates[step - 1]
        if step in run.resumes:
            saved = _saved(optimizer, run)
            params = [torch.nn.Parameter(_laid_out(param.detach(), param)) for param in params]
            optimizer, before = _made(maker, run, params), _widest(saved)
            optimizer.load_state_dict(saved)
            course.state_bytes = before, _widest(optimizer.state_dict())
        for param, weight in zip(params, run.weights, strict=True):
            gradient = weight.gradients[step - 1]
            if step in weight.missing:
                param.grad = None
            elif run.reuses_gradients and step % 4 and param.grad is not None:
                param.grad.copy_(gradient)
            else:
                like = param if weight.gradient_like is None else weight.gradient_like
                param.grad = _laid_out(gradient, like)
        optimizer.step()
        if step in run.watched:
            seen.append([param.detach().clone() for param in params])
    course.weights = [torch.stack(history) for history in zip(*seen, strict=True)]
    return course


def drive_optax(maker: Maker, run: OptimizerRun, steps: int) -> Course:
    """Take `steps` steps of `run` with the optax transformation `maker(**settings)`."""
    import jax

    def array(tensor: Tensor) -> Any:
        return tensor.double().numpy().astype(jax.numpy.dtype(str(tensor.dtype).removeprefix("torch.")))

    def update(gradients: Any, state: Any, params: Any) -> Any:
        updates, state = transformation.update(gradients, state, params)
        return [(p + u).astype(p.dtype) for p, u in zip(params, updates, strict=True)], state

    is_wide = any(weight.start.dtype == torch.float64 for weight in run.weights)
    with jax.enable_x64(is_wide or jax.numpy.result_type(float) == np.float64):
        settings, seen = dict(run.settings), []
        if run.rates:
            rates = jax.numpy.asarray([settings["learning_rate"] * rate for rate in run.rates])
            settings["learning_rate"] = lambda count: rates[count]
        params = [jax.numpy.asarray(array(weight.start)) for weight in run.weights]
        given = [array(weight.gradients) for weight in run.weights]
        transformation = maker(**settings)
        state = transformation.init(params)
        is_few = len({param.shape for param in params}) <= _EAGER_FORMS and steps <= _EAGER_STEPS
        is_eager = is_few and len({param.dtype for param in params}) == 1
        quickly = {"xla_backend_optimization_level": 0}
        advance = update if is_eager else jax.jit(update, compiler_options=quickly)
        for step in range(1, steps + 1):
            if step in run.resumes:
                transformation = maker(**settings)
                transformation.init(params)
            gradients = [jax.device_put(history[step - 1]) for history in given]
            try:
                params, state = advance(gradients, state, params)
            except jax.errors.JAXTypeError, jax.errors.JAXIndexError:  # it cannot be traced
                advance = update
                params, state = advance(gradients, state, params)
            if step in run.watched:
                seen.append([np.asarray(param).astype(np.float64) for param in params])
    histories = zip(zip(*seen, strict=True), run.weights, strict=True)
    return Course([torch.from_numpy(np.stack(one)).to(weight.start.dtype) for one, weight in histories])


def _made(maker: Maker, run: OptimizerRun, params: list[Any]) -> Any:
    groups = [
        {"params": [p for p, weight in zip(params, run.weights, strict=True) if weight.group == at], **own}
        for at, own in enumerate(run.groups)
    ]
    return maker(groups or list(params), **run.settings)


def _saved(optimizer: Any, run: OptimizerRun) -> Any:
    """A `state_dict` that shares no tensor with the optimizer, as one read from a file does not."""
    saved = tree_map_only(Tensor, lambda tensor: tensor.detach().clone(), optimizer.state_dict())
    for at, weight in enumerate(run.weights):
        if (like := weight.state_like) is not None:
            state = saved.get("state", {}).get(at, {})
            for name, value in state.items():
                if isinstance(value, Tensor) and value.shape == like.shape:
                    state[name] = _laid_out(value, like)
    return saved


def _widest(saved: Any) -> int:
    floats = [leaf for leaf in tree_leaves(saved) if isinstance(leaf, Tensor) and leaf.is_floating_point()]
    return max((moment.element_size() for moment in floats if moment.numel() > 1), default=0)


def _laid_out(values: Tensor, like: Tensor) -> Tensor:
    """A copy of `values` that lies in its memory as `like` does."""
    if like.is_contiguous() and not like.storage_offset():
        return values.clone(memory_format=torch.contiguous_format)
    memory = values.new_ones(like.untyped_storage().nbytes() // like.element_size())
    return memory.as_strided(like.shape, like.stride(), like.storage_offset()).copy_(values)
