"""The gated catalogue as pairs: each engine against a plain torch trainer, with no derived bound."""

from functools import cache

import catalogue
import torch

from gateclock import Problem, State
from gateclock.engines.adapter import claims_of

from .entry import Entry

SETTINGS = {"beta": 4.0, "mu": 1.5, "eta": 0.02, "lambda_q": 0.03, "lambda_m": 0.05, "lambda_z": 0.04}


def inputs(n=12, k=4, h=6, p=2, steps=2):
    def normal(*shape):
        return torch.randn(shape, dtype=torch.float64)

    state = {"q": normal(k) / k**0.5, "m": normal(n) / n**0.5, "z": normal() / 2}
    return state, normal(n, k), normal(n), normal(h, k), normal(h), dict(SETTINGS), p, steps


def reference(state, phi, y, phi_heldout, y_heldout, settings, p, steps):
    beta, mu, eta, *decays = settings.values()
    weights = [state[name].clone().requires_grad_() for name in "qmz"]
    train_risk, heldout_risk = [], []
    for step in range(steps + 1):
        q, m, z = weights
        gate = torch.sigmoid(beta * z) ** p
        risk = ((1 - gate) * (mu * len(y)) ** 0.5 * m + gate * (phi @ q) - y).square().mean()
        train_risk.append(risk.detach())
        heldout_risk.append((gate * (phi_heldout @ q) - y_heldout).square().mean().detach())
        if step < steps:
            gradients = torch.autograd.grad(risk / 2, weights)
            weights = [
                ((1 - eta * decay) * weight - eta * gradient).detach().requires_grad_()
                for weight, gradient, decay in zip(weights, gradients, decays, strict=True)
            ]
    final = {name: weight.detach() for name, weight in zip("qmz", weights, strict=True)}
    return final, torch.stack(train_risk), torch.stack(heldout_risk)


def entry(name, correct):
    engine = cache(lambda: getattr(catalogue, name))

    def candidate(state, phi, y, phi_heldout, y_heldout, settings, p, steps):
        arrays = {"phi_train": phi, "y_train": y, "phi_heldout": phi_heldout, "y_heldout": y_heldout}
        trace = engine()(Problem(**arrays, theta=None, p=p, **settings, start=State(**state)), steps)
        final = {"q": trace.final.q, "m": trace.final.m, "z": trace.final.z}
        return final, trace.train_risk, trace.heldout_risk

    return Entry(
        name, candidate, reference, inputs, correct, precision=claims_of(getattr(catalogue, name)).precision
    )


# The targets of these inputs are out of span, so the correct engines that cover only the span are left out.
IN_SPAN_ONLY = "in_span_by_unsupported", "eigenbasis_in_span_by_declaration"
ENTRIES = [entry(name, name in catalogue.CORRECT) for name in catalogue.ENGINES if name not in IN_SPAN_ONLY]
