"""Optimizers that take signs, norms and matrix products, each in two correct forms and some faulty ones."""

import torch


class Plain(torch.optim.Optimizer):
    """`update(p, g, state, group)` changes one weight."""

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    self.update(p, p.grad, self.state[p], group)


class Lion(Plain):
    def __init__(self, params, lr=1e-4, betas=(0.9, 0.99), weight_decay=0.0):
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    def update(self, p, g, state, group):
        (b1, b2), m = group["betas"], state.setdefault("m", torch.zeros_like(p))
        p.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
            (m * b1 + g * (1 - b1)).sign(), alpha=group["lr"]
        )
        m.mul_(b2).add_(g, alpha=1 - b2)


class LerpLion(Lion):
    def update(self, p, g, state, group):
        (b1, b2), m = group["betas"], state.setdefault("m", torch.zeros_like(p))
        p.sub_(self.sign(m.lerp(g, 1 - b1)) + group["weight_decay"] * p, alpha=group["lr"])
        m.lerp_(g, 1 - b2)

    sign = staticmethod(torch.sign)


class LionWithNoZero(LerpLion):
    @staticmethod
    def sign(x):
        return torch.where(x > 0, 1.0, -1.0).to(x.dtype)


class Lars(Plain):
    def __init__(self, params, lr=1.0, momentum=0.9, weight_decay=0.0, trust=0.02):
        super().__init__(
            params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "trust": trust}
        )

    def update(self, p, g, state, group):
        g = g + group["weight_decay"] * p
        size, pull = self.norm(p), self.norm(g)
        ratio = torch.where((size > 0) & (pull > 0), group["trust"] * size / pull, 1.0)
        m = state.setdefault("m", torch.zeros_like(p)).mul_(group["momentum"]).add_(g * ratio.to(p.dtype))
        p.sub_(m, alpha=group["lr"])

    norm = staticmethod(torch.linalg.vector_norm)


class SummingLars(Lars):
    @staticmethod
    def norm(x):
        return x.double().flatten().flip(0).square().sum().sqrt()


class LarsOfFirstBlock(Lars):
    @staticmethod
    def norm(x):
        return torch.linalg.vector_norm(x.flatten()[:1024])


class Sgd(Plain):
    def __init__(self, params, lr=1e-3, momentum=0.0, dampening=0.0, weight_decay=0.0):
        settings = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, settings)

    def update(self, p, g, state, group):
        g = g + group["weight_decay"] * p if group["weight_decay"] else g
        if group["momentum"] and state:
            g = state["m"].mul_(group["momentum"]).add_((1 - group["dampening"]) * g)
        elif group["momentum"]:
            g = state["m"] = self.first(g, group)
        p.sub_(group["lr"] * g)

    def first(self, g, group):
        return g.clone()


class SgdKeepingTheGradient(Sgd):
    def first(self, g, group):
        return g


class SgdDampedAtFirst(Sgd):
    def first(self, g, group):
        return (1 - group["dampening"]) * g


# Each as (candidate, reference).
CORRECT = {"lion": (LerpLion, Lion), "lars": (SummingLars, Lars), "sgd": (Sgd, torch.optim.SGD)}
# Each with the property that is meant to see it.
FAULTS = {
    "lion with no zero": (LionWithNoZero, Lion, "gradients"),
    "lars of the first block": (LarsOfFirstBlock, Lars, "sizes"),
    "sgd keeping the gradient": (SgdKeepingTheGradient, torch.optim.SGD, "steps"),
    "sgd damped at first": (SgdDampedAtFirst, torch.optim.SGD, "steps"),
}
