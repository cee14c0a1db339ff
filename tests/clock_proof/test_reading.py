"""Whatever is read from two envelopes is true of every curve between them."""

from collections import Counter

import numpy as np
import pytest

from gateclock.certificates.gated.clock.proved_times import Reader
from gateclock.certificates.gated.clock.records import TIMES
from gateclock.certificates.gated.clock.risks import Envelope
from gateclock.models.gated.endpoint import CATEGORIES, Thresholds, endpoint

STEPS = 40


def falling(random, top):
    """A noisy fall from `top` to 0, which sometimes comes back."""
    t = np.arange(STEPS + 1)
    curve = top / (1 + np.exp(np.clip((t - random.uniform(-5, 35)) / random.uniform(0.2, 3), -50, 50)))
    return curve + top * random.uniform(0, 1, len(t)) ** 3 * (
        random.uniform(size=len(t)) < random.choice([0, 0.1])
    )


def around(random, curve, width):
    return Envelope(
        *(np.maximum(curve + sign * width * random.uniform(size=curve.shape) ** 3, 0) for sign in (-1, 1))
    )


def between(random, low, high):
    share = random.choice([random.uniform(size=low.shape), random.integers(0, 2, low.shape)])
    return np.clip(low + share * (high - low), low, high)


@pytest.mark.slow
def test_no_curve_between_the_envelopes_contradicts_the_reading():
    random, seen = np.random.default_rng(0), Counter()
    for _ in range(2500):
        thresholds = Thresholds(
            window=random.integers(1, 5),
            memorization=0.2,
            min_delay=6,
            min_tail=8,
            max_width=random.uniform(0.1, 0.8),
        )
        width, floor = random.choice([0, 0.02, 0.3]), random.choice([0, 0.5])
        train = around(
            random, falling(random, 1) * random.choice([1, 0.21, 1e9]), width * random.choice([0.1, 1])
        )
        heldout = around(random, floor + falling(random, 1), width)
        y_power, reference = (around(random, np.array(x), width / 4) for x in (1.0, floor))
        reader = Reader(thresholds, tuple(map(float, y_power)), tuple(map(float, reference)))
        last, block = random.choice([STEPS, STEPS, random.integers(STEPS)]), random.choice([1, 7, 100])
        for first in range(0, last + 1, block):
            rows = slice(first, min(first + block, last + 1))
            reader.observe(first, *(Envelope(low[rows], high[rows]) for low, high in (train, heldout)))
        reading = reader.read(int(last), whole=last == STEPS)
        seen[reading.category] += 1
        seen["interval"] += any(low < high for low, high in reading.found.values())

        for _ in range(4):
            truth = endpoint(
                between(random, *train),
                between(random, *heldout),
                y_power=between(random, *y_power),
                reference_risk=between(random, *reference),
                thresholds=thresholds,
            )
            assert reading.category in (None, truth.category)
            assert all(low <= getattr(truth, time) <= high for time, (low, high) in reading.found.items())
            assert all(getattr(truth, time) is None for time in reading.absent)
        if width == 0 and last == STEPS and (truth.e_mem is None or truth.e_mem > floor + 1e-9):
            assert reading.category == truth.category
            assert len(reading.found) + len(reading.absent) == len(TIMES)
    assert all(seen[kind] >= 5 for kind in (*CATEGORIES[2:], None, "interval")), seen


def read(train, heldout, **thresholds):
    reader = Reader(Thresholds(min_delay=0, min_tail=0, tail_share=0, **thresholds), (1.0, 1.0), (0.0, 0.0))
    reader.observe(0, *(Envelope(*np.array(curve, dtype=float).T.copy()) for curve in (train, heldout)))
    return reader.read(len(train) - 1, whole=True)


def test_a_relapse_hidden_between_two_candidates_leaves_the_category_open():
    """Neither extreme relapses, yet a curve that takes over at once and then fails the second doubt does."""
    high, doubt, low = (1, 1), (0, 0.15), (0, 0)
    reading = read([low] * 8, [high, doubt, doubt, doubt, low, low, low, low], window=2, max_width=1)
    assert (reading.found["t90"], reading.category) == ((1, 4), None)


def test_the_width_is_judged_at_its_true_extremes():
    """Both sides have W = 1/2 or less, yet the earliest T10 with the latest T90 gives 3/4."""
    low = (0, 0)
    heldout = [(1, 1), (0.5, 1), (0, 0.5), (0, 0.5), low, low, low, low]
    assert read([low] * 8, heldout, window=3, max_width=0.6).category is None
    assert read([low] * 8, heldout, window=3, max_width=0.8).category == "genuine"
