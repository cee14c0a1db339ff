"""AdamW rewritten: correctly in several ways, and with one fault at a time. The set is model-written."""

import math

import numpy as np
import torch


class AdamW(torch.optim.Optimizer):
    """A plain AdamW whose `twist` changes one thing."""

    twist = ""

    def __init__(
        self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2, amsgrad=False, maximize=False
    ):
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, settings | {"amsgrad": amsgrad, "maximize": maximize})
        self.calls, self.outside = 0, {}

    @torch.no_grad()
    def step(self, closure=None):
        self.calls += 1
        for group in self.param_groups:
            group["calls"] = group.get("calls", 0) + 1
            own = dict(group)
            if self.twist == "frozen rate":
                own["lr"] = group.setdefault("first", self.defaults["lr"])
            if self.twist == "groups share eps":
                own["eps"] = self.defaults["eps"]
            self.previous = None
            for p in group["params"]:
                if p.grad is not None:
                    self.update(p, p.grad, own)
                elif self.twist == "missing as zero":
                    self.update(p, torch.zeros_like(p), own)
                elif self.twist == "decay without gradient":
                    p.mul_(1 - own["lr"] * own["weight_decay"])

    def update(self, p, g, group):
        twist, lr, eps, decay = self.twist, group["lr"], group["eps"], group["weight_decay"]
        (b1, b2), wide = group["betas"], torch.promote_types(p.dtype, torch.float32)
        state = self.outside.setdefault(p, {}) if twist == "state lost" else self.state[p]
        if not state:
            kept = torch.bfloat16 if twist == "bfloat16 moments" else wide if twist == "wide" else p.dtype
            state.update({name: torch.zeros_like(p, dtype=kept) for name in ("m", "v", "peak")}, count=0)
        state["count"] += 1
        t = {
            "count high": state["count"] + 1,
            "count stuck": 1,
            "count capped": min(state["count"], 256),
            "count wraps": (state["count"] - 1) % 1000 + 1,
            "count shared": group["calls"],
            "count lost": min(state["count"], self.calls),
        }.get(twist, state["count"])
        if twist == "dense gradient":
            g = g.as_strided(p.shape, p.contiguous().stride())
        if twist == "coupled decay, rounded":
            g, decay = g + decay * p, 0.0
        w, g, m, v, peak = (one.to(wide) for one in (p, g, state["m"], state["v"], state["peak"]))
        g = -g if group["maximize"] and twist != "maximize ignored" else g
        g = g.clamp(-1e4, 1e4) if twist == "clipped" else g
        g = g + decay * w if twist == "coupled decay" else g
        if twist == "leak":
            g, self.previous = g + 1e-7 * (self.previous or 0), float(g.mean())
        if twist == "zero skipped" and not g.any():
            return
        m, v = m + (1 - b1) * (g - m), b2 * v + (1 - b2) * g * g
        c1, c2 = 1 - b1**t, 1 - b2**t
        if twist == "float32 scalars":
            c1, c2 = (float(1 - np.float32(b) ** np.float32(t)) for b in (b1, b2))
        peak = torch.maximum(peak, v / c2 if twist == "maximum late" else v)
        used = (peak * c2 if twist == "maximum late" else peak) if group["amsgrad"] else v
        if twist == "epsilon inside":
            below = (used / c2 + eps).sqrt()
        elif twist == "epsilon early":
            below = (used.sqrt() + eps) / math.sqrt(c2)
        elif twist == "epsilon as floor":
            below = (used / c2).sqrt().clamp_min(eps)
        else:
            below = (used / c2).sqrt() + (1e-8 if twist == "epsilon fixed" else eps)
        update = lr * (1.001 if twist == "rate off" else 1) * (m / c1) / below
        shrink = {"coupled decay": 1, "decay unscaled": 1 - decay}.get(twist, 1 - lr * decay)
        new = (w - update) * shrink if twist == "late decay" else w * shrink - update
        if twist == "tail" and p.numel() > 64 and p.numel() % 4:
            new.view(-1)[-1] = w.reshape(-1)[-1]
        for target, value in ((p, new), (state["m"], m), (state["v"], v), (state["peak"], peak)):
            target.copy_(value)


def twisted(twist):
    return type(twist.replace(" ", "_"), (AdamW,), {"twist": twist})


class NumpyAdamW(torch.optim.Optimizer):
    """In float64 outside torch, with its own names for the settings and running products for the powers."""

    def __init__(self, params, lr=0.01, beta1=0.9, beta2=0.99, epsilon=1e-7, weight_decay=0.0):
        settings = {
            "lr": lr,
            "beta1": beta1,
            "beta2": beta2,
            "epsilon": epsilon,
            "weight_decay": weight_decay,
        }
        super().__init__(params, settings)

    def step(self, closure=None):
        for group in self.param_groups:
            lr, b1, b2 = group["lr"], group["beta1"], group["beta2"]
            for p in (p for p in group["params"] if p.grad is not None):
                state, g = self.state[p], p.grad.double().numpy()
                m, v = (np.array(state.get(name, 0.0)) for name in "mv")
                m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g * g
                state.update(
                    m=m.tolist(), v=v.tolist(), p1=state.get("p1", 1) * b1, p2=state.get("p2", 1) * b2
                )
                update = m / (1 - state["p1"]) / (np.sqrt(v / (1 - state["p2"])) + group["epsilon"])
                w = p.detach().double().numpy()
                p.data.copy_(torch.as_tensor(w - lr * (update + group["weight_decay"] * w)))


def without_amsgrad(params, lr=1e-3, weight_decay=0.01, amsgrad=False):
    if amsgrad:
        raise ValueError("AMSGrad is not implemented")
    return AdamW(params, lr=lr, weight_decay=weight_decay)


def passing_on(params, **settings):
    return torch.optim.AdamW(params, foreach=True, **settings)


CORRECT = {
    "plain": AdamW,
    "wide state": twisted("wide"),
    "float32 scalars": twisted("float32 scalars"),
    "numpy": NumpyAdamW,
    "refusing": without_amsgrad,
    "foreach": passing_on,
    "decoupled Adam": lambda params, **kept: torch.optim.Adam(params, decoupled_weight_decay=True, **kept),
}
# Each fault, with the property that is meant to see it.
FAULTS = {
    "epsilon inside": "steps",
    "epsilon early": "steps",
    "epsilon fixed": "steps",
    "epsilon as floor": "steps",
    "count high": "steps",
    "count stuck": "steps",
    "maximum late": "steps",
    "maximize ignored": "steps",
    "coupled decay": "steps",
    "late decay": "steps",
    "decay unscaled": "steps",
    "rate off": "steps",
    "bfloat16 moments": "steps",
    "clipped": "gradients",
    "zero skipped": "gradients",
    "missing as zero": "missing-gradients",
    "decay without gradient": "missing-gradients",
    "count shared": "missing-gradients",
    "tail": "sizes",
    "dense gradient": "strides",
    "groups share eps": "groups",
    "frozen rate": "scheduler",
    "state lost": "resume",
    "count lost": "resume",
    "leak": "independence",
    "count capped": "long-run",
    "count wraps": "long-run",
}
