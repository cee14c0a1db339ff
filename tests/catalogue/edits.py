"""An engine written as its difference from the plain trainer."""

from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path

import numpy as np

from gateclock import Unsupported, declare

PLAIN = Path(__file__).with_name("plain.py").read_text()


def f32(x):
    """Rounded to float32, and held as float64."""
    return np.float64(np.float32(x))


def keep_bits(x, bits):
    """Rounded to this many significant bits, in its own dtype: 11 is TF32, 8 is bfloat16."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.round(fraction * 2**bits), exponent - bits)


def compiled(source):
    """The `train` of a source. `cache` and `random` are its own, and last from call to call."""
    names = {
        "cache": {},
        "random": np.random.default_rng(0),
        "f32": f32,
        "keep_bits": keep_bits,
        "replace": replace,
        "Unsupported": Unsupported,
    }
    exec(compile(source, "<edited trainer>", "exec"), names)
    return names["train"]


@dataclass(frozen=True)
class Edit:
    """Replacements in the plain trainer's source, and what it declares. Calling it gives a fresh engine."""

    swaps: tuple[tuple[str, str], ...] = ()
    claims: dict = field(default_factory=dict)

    def __add__(self, other):
        return Edit(self.swaps + other.swaps, self.claims | other.claims)

    def __call__(self):
        engine = compiled(reduce(_swapped, self.swaps, PLAIN))
        return declare(**self.claims)(engine) if self.claims else engine


def _swapped(source, pair):
    old, new = pair
    assert source.count(old) == 1, f"{old!r} is in the trainer {source.count(old)} times"
    return source.replace(old, new)


def swap(old, new):
    return Edit(((old, new),))


def before(start, *statements):
    """Insert statements above the one line of the plain trainer that starts so."""
    (line,) = (line for line in PLAIN.splitlines() if line.lstrip().startswith(start))
    head = "\n" + line[: line.index(start)]
    return swap(head + start, "".join(head + statement for statement in (*statements, start)))


def declaring(**claims):
    return Edit(claims=claims)


def first(*statements):
    """Once, after the problem is unpacked."""
    return before("for t in", *statements)


def gate(*statements):
    """Each step, after s and g are found."""
    return before("rule =", *statements)


def scores(*statements):
    """Each step, after both risks are recorded."""
    return before("if t == steps", *statements)


def gradient(*statements):
    """Each step, after dq, dm and dz are found and before they are applied."""
    return before("q = (1 - eta", *statements)


def updated(*statements):
    """Each step, after the update."""
    return swap("- eta * dz", "\n        ".join(("- eta * dz", *statements)))


def last(*statements):
    """Once, before the trace is returned."""
    return before("return Trace", *statements)


SINGLE = first("phi, y, phi_h, y_h, q, m, z = map(np.float32, (phi, y, phi_h, y_h, q, m, z))")
FLOAT32 = SINGLE + declaring(precision="float32")
ABLATIONS = declaring(supports=("decay-only", "frozen"))
