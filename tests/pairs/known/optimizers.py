"""One AdamW step by hand against torch.optim: a state goes in, and the next state comes out."""

import torch

from ..entry import BFLOAT16, BOTH, FLOAT32, FLOAT64, Rewrites, normal

LR, BETA1, BETA2, EPS, DECAY = 1e-2, 0.9, 0.999, 1e-8, 0.1


def inputs(dtype, n=6, d=8):
    state = {
        "param": normal(dtype, n, d, std=0.1),
        "exp_avg": normal(dtype, n, d, std=0.1),
        "exp_avg_sq": (0.01 + 0.01 * torch.rand(n, d)).to(dtype),
        "step": torch.tensor(3),
    }
    return state, normal(dtype, n, d)


def torch_step(state, grad, optimizer=torch.optim.AdamW, **options):
    param = state["param"].clone()
    param.grad = grad.clone()
    adam = optimizer([param], lr=LR, betas=(BETA1, BETA2), eps=EPS, weight_decay=DECAY, **options)
    moments = {name: state[name].clone() for name in ("exp_avg", "exp_avg_sq")}
    adam.state[param] = {"step": torch.tensor(float(state["step"])), **moments}
    adam.step()
    return {"param": param.detach(), **moments, "step": state["step"] + 1}


def adamw(state, grad):
    return torch_step(state, grad)


ADAMW = Rewrites("adamw", adamw, inputs)


def moments(state, grad):
    """The decayed weights and the new moments, in float32 or better, and the number of this step."""
    wide = torch.promote_types(grad.dtype, torch.float32)
    param, m, v, grad = (t.to(wide) for t in (state["param"], state["exp_avg"], state["exp_avg_sq"], grad))
    m, v = BETA1 * m + (1 - BETA1) * grad, BETA2 * v + (1 - BETA2) * grad * grad
    return param * (1 - LR * DECAY), m, v, int(state["step"]) + 1


def next_state(state, param, m, v):
    new = {"param": param, "exp_avg": m, "exp_avg_sq": v}
    return {name: t.to(state[name].dtype) for name, t in new.items()} | {"step": state["step"] + 1}


def update(m, v, t):
    return LR * m / (1 - BETA1**t) / ((v / (1 - BETA2**t)).sqrt() + EPS)


@ADAMW.correct(BOTH + FLOAT64)
def by_hand(state, grad):
    param, m, v, t = moments(state, grad)
    return next_state(state, param - update(m, v, t), m, v)


@ADAMW.correct()
def foreach(state, grad):
    return torch_step(state, grad, foreach=True)


@ADAMW.faulty()
def eps_before_correction(state, grad):
    param, m, v, t = moments(state, grad)
    rate = LR * (1 - BETA2**t) ** 0.5 / (1 - BETA1**t)
    return next_state(state, param - rate * m / (v.sqrt() + EPS), m, v)


@ADAMW.faulty(FLOAT32)
def decay_after_update(state, grad):
    _, m, v, t = moments(state, grad)
    return next_state(state, (state["param"] - update(m, v, t)) * (1 - LR * DECAY), m, v)


@ADAMW.faulty(BFLOAT16)
def coupled_decay(state, grad):
    return torch_step(state, grad, torch.optim.Adam)


@ADAMW.faulty(FLOAT32)
def correction_dropped_after_warmup(state, grad):
    param, m, v, t = moments(state, grad)
    change = update(m, v, t) if t <= 100 else LR * m / (v.sqrt() + EPS)
    return next_state(state, param - change, m, v)


@ADAMW.faulty(BFLOAT16)
def counter_in_weight_dtype(state, grad):
    """The count stops at 256."""
    return by_hand(state, grad) | {"step": (state["step"].to(grad.dtype) + 1).long()}
