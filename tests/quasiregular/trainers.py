"""A plain NumPy trainer whose pieces can be swapped: into correct variants, and into faults."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gateclock import declare
from gateclock.quasiregular import State, Trace


def moments(p, m, v, g):
    return p.beta1 * m + (1 - p.beta1) * g, p.beta2 * v + (1 - p.beta2) * g * g


def update(p, m, v, t):
    return p.eta * (m / (1 - p.beta1**t)) / (np.sqrt(v / (1 - p.beta2**t)) + p.epsilon)


def scores(p, output):
    squares = (output - p.y_heldout) ** 2
    offset = (output - p.f_heldout)[p.interior].mean()
    return squares[~p.exceptional].mean(), squares[p.exceptional].mean(), offset


@dataclass(frozen=True)
class Trainer:
    dtype: type = np.float64
    before: Callable = lambda p: p
    tanh: Callable = np.tanh
    slope: Callable = lambda h: 1 - h * h
    dot: Callable = np.matmul
    outer: Callable = lambda residual: 2 * residual / len(residual)
    moments: Callable = moments
    count: Callable = lambda start, t: start + t + 1
    update: Callable = update
    each_step: Callable = lambda t, w, m, v: (w, m, v)
    scores: Callable = scores
    after: Callable = lambda p, trace: trace

    def engine(self, **claims):
        @declare(**claims)
        def train(problem, steps):
            with np.errstate(all="ignore"):
                return self.after(problem, self.run(self.before(problem), steps))

        return train

    def forward(self, w, x):
        h1 = self.tanh(x.astype(self.dtype)[:, None] * w[0].T + w[1])
        h2 = self.tanh(self.dot(h1, w[2].T) + w[3])
        return h1, h2, self.dot(h2, w[4].T) + w[5]

    def run(self, p, steps):
        w, m, v = ([a.astype(self.dtype) for a in part] for part in (p.start.weights, p.start.m, p.start.v))
        x, y = (column.astype(self.dtype)[:, None] for column in (p.x_train, p.y_train))
        rows = []
        for t in range(steps + 1):
            h1, h2, output = self.forward(w, p.x_train)
            rows.append((np.mean((output - y) ** 2), *self.scores(p, self.forward(w, p.x_heldout)[2][:, 0])))
            if t == steps:
                break
            d3 = self.outer(output - y)
            d2 = d3 * w[4] * self.slope(h2)
            d1 = self.dot(d2, w[2]) * self.slope(h1)
            gradient = [
                g for d, h in ((d1, x), (d2, h1), (d3, h2)) for g in (self.dot(d.T, h), d.sum(axis=0))
            ]
            for i, g in enumerate(gradient):
                m[i], v[i] = self.moments(p, m[i], v[i], g)
                w[i] = w[i] - self.update(p, m[i], v[i], self.count(p.start.count, t))
            w, m, v = self.each_step(t, w, m, v)
        train, regular, exceptional, offset = np.array(rows).T
        final = State(weights=w, m=m, v=v, count=p.start.count + steps)
        return Trace(
            train_risk=train, regular_risk=regular, exceptional_risk=exceptional, offset=offset, final=final
        )


def one_by_one(a, b):
    """Summed a term at a time from the far end, the least accurate order in common use."""
    return (
        np.cumsum(a[:, ::-1, None] * b[None, ::-1], axis=1)[:, -1] if a.size * b.shape[1] < 10**5 else a @ b
    )


def folded_update(p, m, v, t):
    root = (1 - p.beta2**t) ** 0.5
    return p.eta * root / (1 - p.beta1**t) * m / (np.sqrt(v) + p.epsilon * root)


def rounded_moments(p, m, v, g):
    """Both betas in the working precision, and the moments by interpolation."""
    beta1, beta2 = m.dtype.type(p.beta1), m.dtype.type(p.beta2)
    return m + (1 - beta1) * (g - m), v + (1 - beta2) * (g * g - v)


def rounded_update(p, m, v, t):
    c1, c2 = (1 - np.exp(t * np.log(m.dtype.type(beta))) for beta in (p.beta1, p.beta2))
    return p.eta / c1 * m / (np.sqrt(v) / np.sqrt(c2) + p.epsilon)


def separate_means(p, output):
    """The regular risk and the offset, each from a difference of two sums."""
    squares = (output - p.y_heldout) ** 2
    regular = (squares.sum() - squares[p.exceptional].sum()) / (~p.exceptional).sum()
    return regular, scores(p, output)[1], output[p.interior].mean() - p.f_heldout[p.interior].mean()


def noisy_dot(a, b, random=np.random.default_rng(0)):  # noqa: B008
    order = random.permutation(len(b))
    return a[:, order] @ b[order]


OTHER_FORMULAS = Trainer(
    tanh=lambda z: 2 / (1 + np.exp(-2 * z)) - 1,
    slope=lambda h: (1 - h) * (1 + h),
    dot=one_by_one,
    moments=rounded_moments,
    update=rounded_update,
    scores=separate_means,
)
CORRECT = {
    "other formulas": OTHER_FORMULAS.engine(deterministic=True),
    "other formulas, float32": replace(OTHER_FORMULAS, dtype=np.float32).engine(precision="float32"),
    "folded correction, another order each call": Trainer(update=folded_update, dot=noisy_dot).engine(),
}


def f32(x):
    return np.float64(np.float32(x))


def changed(**rules):
    """The problem, with each named field replaced by a function of the problem."""
    return lambda p: replace(p, **{name: rule(p) for name, rule in rules.items()})


def zeros(layers):
    return [np.zeros_like(layer) for layer in layers]


def first_seen(name, seen):
    return changed(**{name: lambda p: seen.setdefault(p.widths, getattr(p, name))})


def late(name):
    return lambda p, trace: replace(
        trace, **{name: np.append(getattr(trace, name)[:1], getattr(trace, name)[:-1])}
    )


def final(**rules):
    return lambda p, trace: replace(
        trace, final=replace(trace.final, **{name: rule(p, trace.final) for name, rule in rules.items()})
    )


def with_update(rule):
    """An update from the corrected moments."""
    return Trainer(update=lambda p, m, v, t: p.eta * rule(p, m / (1 - p.beta1**t), v / (1 - p.beta2**t)))


# Each is large enough to show in float32 too.
FAULTS = {
    "epsilon inside the root": with_update(lambda p, m, v: m / np.sqrt(v + p.epsilon)),
    "epsilon as a floor": with_update(lambda p, m, v: m / np.maximum(np.sqrt(v), p.epsilon)),
    "epsilon before the correction": Trainer(
        update=lambda p, m, v, t: (
            p.eta * (1 - p.beta2**t) ** 0.5 / (1 - p.beta1**t) * m / (v**0.5 + p.epsilon)
        )
    ),
    "epsilon ignored": Trainer(before=changed(epsilon=lambda p: 1e-8)),
    "no bias correction": Trainer(update=lambda p, m, v, t: p.eta * m / (np.sqrt(v) + p.epsilon)),
    "m not corrected": Trainer(update=lambda p, m, v, t: update(p, m * (1 - p.beta1**t), v, t)),
    "v not corrected": Trainer(update=lambda p, m, v, t: update(p, m, v * (1 - p.beta2**t), t)),
    "correction dropped after 1000": Trainer(
        count=lambda start, t: start + t + 1 if start + t < 1000 else 10**9
    ),
    "beta2 is 0.99": Trainer(before=changed(beta2=lambda p: 0.99)),
    "beta2 is 0.999": Trainer(before=changed(beta2=lambda p: 0.999)),
    "betas swapped": Trainer(before=changed(beta1=lambda p: p.beta2, beta2=lambda p: p.beta1)),
    "a beta of 0 taken as unset": Trainer(before=changed(beta1=lambda p: p.beta1 or 0.9)),
    "count one too high": Trainer(count=lambda start, t: start + t + 2),
    "count restarts": Trainer(count=lambda start, t: t + 1),
    "count stuck within a call": Trainer(count=lambda start, t: start + 1),
    "count not returned": Trainer(after=final(count=lambda p, state: p.start.count)),
    "count in 16 bits": Trainer(count=lambda start, t: (start + t) % 2**15 + 1),
    "moments lost on resume": Trainer(
        before=changed(start=lambda p: replace(p.start, m=zeros(p.start.m), v=zeros(p.start.v)))
    ),
    "moments not returned": Trainer(after=final(v=lambda p, state: p.start.v)),
    "moments lost after a block": Trainer(each_step=lambda t, w, m, v: (w, zeros(m) if t == 63 else m, v)),
    "amsgrad": Trainer(
        moments=lambda p, m, v, g: (moments(p, m, v, g)[0], np.maximum(v, moments(p, m, v, g)[1]))
    ),
    "gradient halved": Trainer(outer=lambda residual: residual / len(residual)),
    "gradient summed": Trainer(outer=lambda residual: 2 * residual),
    "gradient clipped": Trainer(moments=lambda p, m, v, g: moments(p, m, v, np.clip(g, -10, 10))),
    "gradient clipped at 1000": Trainer(moments=lambda p, m, v, g: moments(p, m, v, np.clip(g, -1e3, 1e3))),
    "units past 256 dropped": Trainer(dot=lambda a, b: a[:, :256] @ b[:256] if len(b) < 260 else a @ b),
    "last rows of a tile dropped": Trainer(
        outer=lambda r: 2 * r / len(r) * (np.arange(len(r))[:, None] < (len(r) // 128 * 128 or len(r)))
    ),
    "tanh overflows": Trainer(tanh=lambda z: (np.exp(2 * z) - 1) / (np.exp(2 * z) + 1)),
    "stale eta": Trainer(before=first_seen("eta", {})),
    "offset one step late": Trainer(after=late("offset")),
    "offset over all exceptions": Trainer(before=changed(interior=lambda p: p.exceptional)),
    "offset from the target": Trainer(before=changed(f_heldout=lambda p: p.y_heldout)),
    "held-out leak": Trainer(before=changed(y_train=lambda p: p.y_train + 1e-3 * p.y_heldout.mean())),
}
# Faults of a float64 engine that are rounding in a float32 one.
FINE_FAULTS = {
    "all in float32": Trainer(dtype=np.float32),
    "eta in float32": Trainer(before=changed(eta=lambda p: f32(p.eta))),
    "beta2 in float32": Trainer(before=changed(beta2=lambda p: f32(p.beta2))),
    "epsilon in float32": Trainer(before=changed(epsilon=lambda p: f32(p.epsilon))),
    "beta2 capped at 0.9999": Trainer(before=changed(beta2=lambda p: min(p.beta2, 0.9999))),
    "tanh cut off at 9": Trainer(tanh=lambda z: np.tanh(np.clip(z, -9, 9))),
    "scores to nine digits": Trainer(scores=lambda p, output: scores(p, output.round(9))),
    "weights through float32 at step 1024": Trainer(
        each_step=lambda t, w, m, v: ([*map(f32, w)] if t == 1023 else w, m, v)
    ),
}
