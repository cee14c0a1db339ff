"""The plain reading: each outcome, on curves whose story can be read off by eye."""

import math

import numpy as np
import pytest

from gateclock import classify

STEPS = np.arange(0, 10_001, 100)


def stairs(first, **later):
    """`stairs(1, at200=0)` is 1, and 0 from step 200."""
    values = np.full(len(STEPS), float(first))
    for name, value in later.items():
        values[int(name[2:]) <= STEPS] = value
    return values


MEMORISES, GROKS = stairs(1, at200=0.001), stairs(1, at6000=0.01)
GROKKED = "grokked at 6,000, after memorising at 200"
STORIES = [
    (MEMORISES, GROKS, GROKKED),
    (stairs(1, at200=0.05), GROKS, GROKKED),
    (stairs(1, at200=0.001, at3000=0.9, at3100=0.001), GROKS, GROKKED),
    (MEMORISES, stairs(1, at900=0.01, at1000=1, at6000=0.01), GROKKED),
    (MEMORISES, stairs(1, at6000=0.09, at7000=0.12, at8000=0.01), GROKKED),
    (stairs(1, at200=0.001, at9000=0.2, at9200=0.001), GROKS, f"{GROKKED}; 1 later spike"),
    (MEMORISES, stairs(1, at6000=0, at7000=1, at7100=0, at9000=1, at9100=0), f"{GROKKED}; 2 later spikes"),
    (MEMORISES, stairs(1, at6000=0, at9000=1), f"{GROKKED}; 1 later spike, and no recovery by the end"),
    (MEMORISES, stairs(1, at6000=0, at9000=math.nan), f"{GROKKED}; 1 later spike; diverged"),
    (MEMORISES, stairs(1, at10000=0), "grokked at 10,000, after memorising at 200"),
    (MEMORISES, stairs(1, at200=0.05), "generalised at once, by 200"),
    (stairs(1, at5000=0.05), stairs(1, at5000=0.2, at5100=0.06), "generalised at once, by 5,100"),
    (stairs(1, at800=0.05), stairs(1, at1300=0), "generalised gradually, by 1,300, after memorising at 800"),
    (MEMORISES, stairs(1, at300=0.2, at6000=0.01), GROKKED),
    (
        MEMORISES,
        stairs(1, at200=0.12, at6000=0.09),
        "generalised gradually, by 6,000, after memorising at 200",
    ),
    (stairs(1, at4000=0), GROKS, "generalised gradually, by 6,000, after memorising at 4,000"),
    (MEMORISES, stairs(1, at6000=0.3), "improved, but never generalised, after memorising at 200"),
    (MEMORISES, stairs(1, at6000=0.7), "never generalised, after memorising at 200"),
    (stairs(1), stairs(1), "never generalised, and never memorised"),
]


@pytest.mark.parametrize(("train", "heldout", "story"), STORIES)
def test_losses_and_accuracies_tell_the_same_story(train, heldout, story):
    for log in (
        {"train_loss": 4 * train, "val_loss": 7 * heldout},
        {"train_acc": 1 - train, "val_acc": 1 - heldout},
        {"accuracy": 100 - 100 * train, "val_accuracy": 100 - 100 * heldout},
        {"acc": 1 - train, "val_acc": 100 - 100 * heldout},
        {"loss": train, "test_acc": 1 - heldout},
    ):
        assert str(classify(log | {"step": STEPS}).reading) == story


def test_the_reading_takes_accuracies_and_the_endpoint_losses():
    losses = {"step": STEPS, "train_loss": MEMORISES, "val_loss": GROKS}
    scores = {"train_acc": stairs(0, at100=0.99), "val_acc": stairs(0, at5000=0.9), "test_acc": stairs(0)}
    result = classify(losses | scores)
    assert (result.t_mem, result.t90, result.reading.t_mem, result.reading.t90) == (200, 6000, 100, 5000)
    assert result.to_json()["reading"]["metrics"] == ["train_acc", "val_acc"]
    assert classify(losses | {"test_acc": stairs(0)}).reading.t90 == 6000  # it is of other data than the loss


def test_chance_in_per_cent_is_not_taken_for_a_high_accuracy():
    log = {"step": STEPS, "train_acc": stairs(0.9, at200=100), "val_acc": stairs(0.95)}
    assert classify(log).reading.outcome == "never generalised"


def test_a_floor_and_a_scale_serve_the_reading_too():
    log = {"step": STEPS, "train_loss": MEMORISES, "val_loss": stairs(1, at6000=0.3)}
    assert classify(log, reference_risk=0.29).reading.t90 == 6000
    assert classify(log, y_power=5).reading.t90 == 6000


def test_a_log_shorter_than_the_window_needs_no_option():
    log = {"epoch": range(len(STEPS)), "loss": MEMORISES, "val_loss": GROKS}
    result = classify(log)
    assert str(result.reading) == "grokked at 60, after memorising at 2"
    assert (result.category, result.t_mem, result.t90, result.window) == ("insufficient-tail", 2, 60, 5)
    assert "--every" in result.notes[0]
    assert classify(log, every=100).category == "genuine"
    assert classify(log, window=500).category == "no-stable-memorization"
