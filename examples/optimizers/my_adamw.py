"""AdamW written by hand: once correctly, and once with a fault that `assert_close` does not see.

gateclock check examples/optimizers/my_adamw.py:AdamW --reference torch.optim:AdamW
gateclock check examples/optimizers/my_adamw.py:LateDecay --reference torch.optim:AdamW
"""

import torch


class AdamW(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2):
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for p in (p for p in group["params"] if p.grad is not None):
                state = self.state[p]
                t = state["t"] = state.get("t", 0) + 1
                m = state["m"] = beta1 * state.get("m", 0) + (1 - beta1) * p.grad
                v = state["v"] = beta2 * state.get("v", 0) + (1 - beta2) * p.grad**2
                update = m / (1 - beta1**t) / ((v / (1 - beta2**t)).sqrt() + group["eps"])
                self.apply(p, group["lr"] * update, 1 - group["lr"] * group["weight_decay"])

    def apply(self, p, update, decay):
        p.mul_(decay).sub_(update)


class LateDecay(AdamW):
    def apply(self, p, update, decay):
        p.sub_(update).mul_(decay)
