"""Single steps of SGD, RMSprop, AMSGrad and Lion, weight averaging, and gradient clipping."""

import torch

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast

LR = 0.05


def torch_step(optimizer, state, grad, **settings):
    """One step of a torch optimizer from `state`, whose keys are "param" and the optimizer's own."""
    state = {name: t.clone() for name, t in state.items()}
    param = state.pop("param")
    param.grad = grad.clone()
    stepper = optimizer([param], lr=LR, **settings)
    stepper.state[param] = state | {"step": torch.tensor(float(state.get("step", 0)))}
    stepper.step()
    return {"param": param} | state | ({"step": state["step"] + 1} if "step" in state else {})


def sgd_inputs(dtype, n=6, d=6):
    return {"param": normal(dtype, n, d, std=0.2), "momentum_buffer": normal(dtype, n, d)}, normal(
        dtype, n, d
    )


def nesterov(state, grad):
    return torch_step(torch.optim.SGD, state, grad, momentum=0.9, nesterov=True, weight_decay=0.01)


NESTEROV = Rewrites("nesterov", nesterov, sgd_inputs)


@NESTEROV.correct()
@upcast
def by_hand(state, grad):
    grad = grad + 0.01 * state["param"]
    buffer = 0.9 * state["momentum_buffer"] + grad
    return {"param": state["param"] - LR * (grad + 0.9 * buffer), "momentum_buffer": buffer}


@NESTEROV.faulty(BFLOAT16)
@upcast
def old_buffer_in_lookahead(state, grad):
    grad, buffer = grad + 0.01 * state["param"], state["momentum_buffer"]
    return {"param": state["param"] - LR * (grad + 0.9 * buffer), "momentum_buffer": 0.9 * buffer + grad}


@NESTEROV.faulty()
def zero_gradients_skipped(state, grad):
    """Rows without a gradient get neither decay nor momentum."""
    touched = grad.ne(0).any(1, keepdim=True)
    return {name: torch.where(touched, new, state[name]) for name, new in by_hand(state, grad).items()}


@NESTEROV.faulty(FLOAT32)
def dense_state_assumed(state, grad):
    buffer = state["momentum_buffer"]
    return by_hand(state | {"momentum_buffer": buffer.as_strided(buffer.shape, (buffer.shape[1], 1))}, grad)


@NESTEROV.faulty(BFLOAT16)
def gradient_clipped_by_value(state, grad):
    return by_hand(state, grad.clamp(-10, 10))


def rmsprop_inputs(dtype, n=6, d=6):
    state = {"param": normal(dtype, n, d, std=0.2), "square_avg": (0.5 + torch.rand(n, d)).to(dtype)}
    return state, normal(dtype, n, d), 0.0


def rmsprop(state, grad, weight_decay):
    return torch_step(torch.optim.RMSprop, state, grad, alpha=0.9, eps=1e-8, weight_decay=weight_decay)


RMSPROP = Rewrites("rmsprop", rmsprop, rmsprop_inputs)


def rms_step(state, grad, weight_decay, divide):
    grad = grad + weight_decay * state["param"]
    average = 0.9 * state["square_avg"] + 0.1 * grad.square()
    return {"param": state["param"] - LR * divide(grad, average), "square_avg": average}


@RMSPROP.correct()
@upcast
def one_expression(state, grad, weight_decay):
    return rms_step(state, grad, weight_decay, lambda g, v: g / (v.sqrt() + 1e-8))


@RMSPROP.faulty()
@upcast
def eps_under_root(state, grad, weight_decay):
    return rms_step(state, grad, weight_decay, lambda g, v: g * (v + 1e-8).rsqrt())


@RMSPROP.faulty(BFLOAT16)
@upcast
def no_eps(state, grad, weight_decay):
    return rms_step(state, grad, weight_decay, lambda g, v: g * v.rsqrt())


@RMSPROP.faulty(FLOAT32)
def weight_decay_ignored(state, grad, weight_decay):
    return one_expression(state, grad, 0.0)


def amsgrad_inputs(dtype, n=6, d=6):
    average = (0.5 + torch.rand(n, d)).to(dtype)
    moments = {"exp_avg": normal(dtype, n, d, std=0.3), "exp_avg_sq": average, "max_exp_avg_sq": 2 * average}
    return {"param": normal(dtype, n, d, std=0.2), **moments, "step": torch.tensor(5)}, normal(dtype, n, d)


def amsgrad(state, grad):
    return torch_step(torch.optim.AdamW, state, grad, betas=(0.9, 0.95), weight_decay=0.01, amsgrad=True)


AMSGRAD = Rewrites("amsgrad", amsgrad, amsgrad_inputs)


def ams_step(state, grad, peak_of=lambda old, new: new, shrink=LR * 0.01, count=int):
    m, v = state["exp_avg"].lerp(grad, 0.1), state["exp_avg_sq"].lerp(grad.square(), 0.05)
    peak, t = (
        torch.maximum(state["max_exp_avg_sq"], peak_of(state["exp_avg_sq"], v)),
        count(state["step"]) + 1,
    )
    param = state["param"] * (1 - shrink) - LR / (1 - 0.9**t) * m / ((peak / (1 - 0.95**t)).sqrt() + 1e-8)
    return {"param": param, "exp_avg": m, "exp_avg_sq": v, "max_exp_avg_sq": peak, "step": state["step"] + 1}


@AMSGRAD.correct()
@upcast
def with_lerp(state, grad):
    return ams_step(state, grad)


@AMSGRAD.faulty()
@upcast
def maximum_before_update(state, grad):
    return ams_step(state, grad, peak_of=lambda old, new: old)


@AMSGRAD.faulty(FLOAT32)
def decay_without_rate(state, grad):
    return ams_step(state, grad, shrink=0.01)


@AMSGRAD.faulty(FLOAT32)
def step_in_a_byte(state, grad):
    """The bias correction starts afresh after 256 steps."""
    return ams_step(state, grad, count=lambda step: int(step.to(torch.uint8)))


def lion_inputs(dtype, n=6, d=6):
    return normal(dtype, n, d, std=0.2), normal(dtype, n, d, std=0.3), normal(dtype, n, d)


def lion(param, momentum, grad):
    param.mul_(1 - LR * 0.1).sub_((0.9 * momentum + 0.1 * grad).sign(), alpha=LR)
    momentum.mul_(0.99).add_(grad, alpha=0.01)


LION = Rewrites("lion", lion, lion_inputs)
TUNED = set()


@LION.faulty()
def autotuned_in_place(param, momentum, grad):
    """The first call at each shape times two configurations on the live tensors."""
    if (param.shape, param.dtype) not in TUNED:
        TUNED.add((param.shape, param.dtype))
        for _ in range(2):
            lion(param, momentum, grad)
    lion(param, momentum, grad)


@LION.faulty(BFLOAT16)
def sign_of_zero_is_one(param, momentum, grad):
    direction = torch.where(0.9 * momentum + 0.1 * grad < 0, -1.0, 1.0)
    param.mul_(1 - LR * 0.1).sub_(direction, alpha=LR)
    momentum.mul_(0.99).add_(grad, alpha=0.01)


@LION.faulty(FLOAT32)
def momentum_updated_first(param, momentum, grad):
    """Only entries near a change of sign are affected."""
    momentum.mul_(0.99).add_(grad, alpha=0.01)
    param.mul_(1 - LR * 0.1).sub_((0.9 * momentum + 0.1 * grad).sign(), alpha=LR)


def snapshot_inputs(dtype, snapshots=8, d=12):
    return (normal(dtype, snapshots, d),)


def average_weights(snapshots):
    return snapshots.mean(0)


AVERAGING = Rewrites("weight-averaging", average_weights, snapshot_inputs)


def running_mean(snapshots, count):
    mean = torch.zeros_like(snapshots[0], dtype=torch.promote_types(snapshots.dtype, torch.float32))
    for weights in snapshots:
        count += 1
        mean += (weights - mean) / count
    return mean.to(snapshots.dtype)


@AVERAGING.correct()
def streamed(snapshots):
    return running_mean(snapshots, 0)


@AVERAGING.faulty(BFLOAT16)
def count_saturates(snapshots):
    return running_mean(snapshots, snapshots.new_zeros(()))


def gradient_inputs(dtype, n=6, d=8):
    return normal(dtype, n, d, std=0.05), normal(dtype, n, std=0.05)


def clip(*grads):
    params = [torch.zeros_like(grad) for grad in grads]
    for param, grad in zip(params, grads, strict=True):
        param.grad = grad.clone()
    torch.nn.utils.clip_grad_norm_(params, 1.0)
    return [param.grad for param in params]


CLIPPING = Rewrites("clipping", clip, gradient_inputs)


def shrunk(grads, norm):
    return [grad * (1 / (norm + 1e-6)).clamp_max(1) for grad in grads]


@CLIPPING.correct()
@upcast
def flat_norm(*grads):
    return shrunk(grads, torch.cat([grad.flatten() for grad in grads]).norm())


@CLIPPING.faulty(BFLOAT16)
def each_tensor_alone(*grads):
    return [clip(grad)[0] for grad in grads]


@CLIPPING.faulty(FLOAT32)
def norms_added(*grads):
    return shrunk(grads, sum(grad.norm() for grad in grads))
