"""Short training loops: schedules, resuming, two tasks, held-out scoring and divergence."""

import copy

import torch
import torch.nn.functional as F
from torch.optim.lr_scheduler import StepLR

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast

LR = 0.1
SAVE_EVERY = 5


def inputs(dtype, steps=4, n=8, d=6, hidden=8):
    weights = [normal(dtype, hidden, d, std=0.3), normal(dtype, 2, hidden, std=0.3)]
    return weights, normal(dtype, steps, n, d), normal(dtype, steps, n, 2)


def leaves(weights):
    return [w.detach().clone().requires_grad_() for w in weights]


def loss_of(weights, x, y):
    return F.mse_loss(torch.tanh(x @ weights[0].T) @ weights[1].T, y)


@upcast
def scheduled(weights, xs, ys):
    weights, losses = leaves(weights), []
    optimizer = torch.optim.SGD(weights, lr=LR, momentum=0.5)
    schedule = StepLR(optimizer, step_size=6, gamma=0.2)
    for x, y in zip(xs, ys, strict=True):
        optimizer.zero_grad()
        loss = loss_of(weights, x, y)
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.detach())
    return torch.stack(losses), [w.detach() for w in weights]


SCHEDULED = Rewrites("scheduled-sgd", scheduled, inputs)


def backprop(weights, x, y, early_rate=0.0):
    hidden = torch.tanh(x @ weights[0].T)
    error = hidden @ weights[1].T - y
    d_out = 2 * error / error.numel()
    d_second = d_out.T @ hidden
    d_hidden = d_out @ (weights[1] - early_rate * d_second) * (1 - hidden.square())
    return error.square().mean(), [d_hidden.T @ x, d_second]


def rate_at(step):
    return LR * 0.2 ** (step // 6)


def loop(weights, xs, ys, gradients=backprop, rate=rate_at, reload=copy.deepcopy):
    """The same training by hand. The momentum goes through a checkpoint every few steps."""
    losses, velocity = [], [torch.zeros_like(w) for w in weights]
    for step, (x, y) in enumerate(zip(xs, ys, strict=True)):
        if step and step % SAVE_EVERY == 0:
            velocity = reload(velocity)
        loss, grads = gradients(weights, x, y)
        velocity = [0.5 * v + grad for v, grad in zip(velocity, grads, strict=True)]
        weights = [w - rate(step) * v for w, v in zip(weights, velocity, strict=True)]
        losses.append(loss)
    return torch.stack(losses), weights


@SCHEDULED.correct()
@upcast
def by_hand(weights, xs, ys):
    return loop(weights, xs, ys)


@SCHEDULED.faulty()
@upcast
def schedule_one_step_early(weights, xs, ys):
    return loop(weights, xs, ys, rate=lambda step: rate_at(step + 1))


@SCHEDULED.faulty(BFLOAT16)
@upcast
def momentum_lost_on_resume(weights, xs, ys):
    return loop(weights, xs, ys, reload=lambda velocity: [torch.zeros_like(v) for v in velocity])


@SCHEDULED.faulty(FLOAT32)
def momentum_cast_on_resume(weights, xs, ys):
    return loop(weights, xs, ys, reload=lambda velocity: [v.bfloat16().to(v.dtype) for v in velocity])


@SCHEDULED.faulty(FLOAT32)
def second_layer_updated_first(weights, xs, ys):
    return loop(weights, xs, ys, gradients=lambda w, x, y: backprop(w, x, y, early_rate=LR))


@SCHEDULED.faulty(BFLOAT16)
@upcast
def last_micro_batch_dropped(weights, xs, ys):
    whole = xs.shape[1] // 4 * 4 or xs.shape[1]
    return loop(weights, xs[:, :whole], ys[:, :whole])


@SCHEDULED.faulty(BFLOAT16)
@upcast
def averaged_over_rows_only(weights, xs, ys):
    def gradients(weights, x, y):
        loss, grads = backprop(weights, x, y)
        return loss, [grad * y.shape[1] for grad in grads]

    return loop(weights, xs, ys, gradients)


def task_inputs(dtype, steps=2, n=8, d=6):
    return [normal(dtype, d, std=0.1) for _ in range(3)], normal(dtype, steps, n, d), normal(dtype, steps, n)


def task_loss(weights, step, x, y):
    """The first weight is shared. The tasks take turns, two steps each, and have a weight apiece."""
    return F.mse_loss(x @ (weights[0] + weights[1 + step // 2 % 2]), y)


def train_tasks(weights, xs, ys, set_to_none=True, before_step=lambda optimizer, step: None, groups=list):
    weights = leaves(weights)
    optimizer = torch.optim.AdamW(groups(weights), lr=0.05, weight_decay=0.1)
    for step, (x, y) in enumerate(zip(xs, ys, strict=True)):
        optimizer.zero_grad(set_to_none)
        task_loss(weights, step, x, y).backward()
        before_step(optimizer, step)
        optimizer.step()
    return [w.detach() for w in weights]


@upcast
def two_tasks(weights, xs, ys):
    return train_tasks(weights, xs, ys)


TASKS = Rewrites("two-tasks", two_tasks, task_inputs)


@TASKS.correct()
@upcast
def fused_groups(weights, xs, ys):
    return train_tasks(weights, xs, ys, groups=lambda ws: [{"params": [w], "foreach": True} for w in ws])


@TASKS.faulty()
@upcast
def one_count_for_all(weights, xs, ys):
    def share_count(optimizer, step):
        for state in optimizer.state.values():
            state["step"].fill_(step)

    return train_tasks(weights, xs, ys, before_step=share_count)


@TASKS.faulty(BFLOAT16)
@upcast
def idle_weight_keeps_moving(weights, xs, ys):
    return train_tasks(weights, xs, ys, set_to_none=False)


@TASKS.faulty(FLOAT32)
def shared_weight_decayed_twice(weights, xs, ys):
    def decay_shared(optimizer, step):
        optimizer.param_groups[0]["params"][0].data.mul_(1 - 0.05 * 0.1)

    return train_tasks(weights, xs, ys, before_step=decay_shared)


def fit_inputs(dtype, n=16, heldout=4, d=4):
    return normal(dtype, n, d), normal(dtype, n), normal(dtype, heldout, d), normal(dtype, heldout)


def descend(x, y, update=lambda w, change: w - change):
    w = x.new_zeros(x.shape[1])
    for _ in range(12):
        w = update(w, 0.1 * x.T @ (x @ w - y) / len(x))
    return w


@upcast
def fit(x, y, x_heldout, y_heldout):
    w = descend(x, y)
    return w, F.mse_loss(x_heldout @ w, y_heldout)


FIT = Rewrites("least-squares", fit, fit_inputs)


@FIT.correct()
@upcast
def from_gram_matrix(x, y, x_heldout, y_heldout):
    gram, moment, w = x.T @ x / len(x), x.T @ y / len(x), x.new_zeros(x.shape[1])
    for _ in range(12):
        w = w - 0.1 * (gram @ w - moment)
    return w, (x_heldout @ w - y_heldout).square().mean()


@FIT.faulty()
@upcast
def divergence_hidden(x, y, x_heldout, y_heldout):
    """A run that overflows is reset, and reports finite numbers."""
    w = descend(x, y, lambda w, change: torch.nan_to_num(w - change, 0.0, 0.0, 0.0))
    return w, torch.nan_to_num(F.mse_loss(x_heldout @ w, y_heldout), 0.0, 0.0)


@FIT.faulty()
@upcast
def last_batch_filled_from_heldout(x, y, x_heldout, y_heldout):
    """The rows share one array, and the slice is rounded up to whole batches of eight."""
    end = len(x) + -len(x) % 8
    return fit(torch.cat([x, x_heldout])[:end], torch.cat([y, y_heldout])[:end], x_heldout, y_heldout)
