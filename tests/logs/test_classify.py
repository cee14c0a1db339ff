"""What `classify` makes of a log: its columns, its order, its NaN, and its two clocks."""

import math
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs.samples import (
    BRACKETS,
    CLEAN,
    COLUMNS,
    NAMES,
    RECORDS,
    ROWS,
    classified,
    lines,
    outcome,
    records,
    table,
)

import gateclock
from gateclock import InputError, classify
from gateclock.engines.gated.reduced import reduced
from gateclock.models.gated.endpoint import endpoint_of
from gateclock.studies.logs.names import meaning


def test_the_command_says_what_it_took_and_assumed(cli, tmp_path):
    (tmp_path / "log.csv").write_text(table())
    shown = cli("classify", "log.csv")
    assert shown.code == 0 and shown.out.startswith("grokked at 4,400, after memorising at 200\n")
    for fact in "genuine", "'val_loss'", "Y_T = 2.5 (the first", "R_ref = 0", "after step 4,300, by 4,400":
        assert fact in shown.out
    found = cli("classify", "log.csv", "--json").json
    times = {"t_mem": 200, "t10": 4000, "t50": 4200, "t90": 4400, "w": 400 / 4200}
    assert found.items() >= (times | {"kind": "classification", "version": 1, "category": "genuine"}).items()
    assert found["columns"] == {"step": "step", "train": "train_loss", "heldout": "val_loss"}


def test_the_options_change_the_endpoint(cli, tmp_path):
    (tmp_path / "log.csv").write_text(table(names=("a", "b", "c")))
    assert "Columns: 'a', 'b', 'c'" in cli("classify", "log.csv").refusal()

    def found(*options):
        return cli("classify", "log.csv", "--json", "--step", "A", "--train", "b", "--heldout", "c", *options)

    assert found().json["t90"] == 4400
    assert found("--window", 3601).json["t90"] == 4400  # steps, not rows: there are 81 of those
    assert found("--window", 3602).json["category"] == "no-stable-t90"
    assert found("--y-power", 250).json["t_mem"] == 0
    assert found("--reference-risk", 0.9).json["t90"] == 4200
    assert found("--memorization", 1e-6).json["category"] == "no-stable-memorization"
    assert found("--progress", 0.1, 0.15, 0.5).json["t90"] == 4200
    assert found("--min-delay", 4201).json["category"] == "not-delayed"
    assert found("--max-width", 0.09).json["category"] == "not-sudden"
    assert found("--min-tail", 3601).json["category"] == "insufficient-tail"
    assert found("--tail-share", 0.9).json["category"] == "insufficient-tail"
    for bad in ("--window", 0), ("--y-power", 0), ("--y-power", "nan"), ("--every", 5), ("--nan", "x"):
        assert found(*bad).refusal()


def test_column_names_stay_text(cli, tmp_path):
    name = "\x1b[31m[bold]loss"
    (tmp_path / "log.csv").write_text(table(names=("step", name, "val_loss")))
    assert "\\x1b[31m[bold]loss" in cli("classify", "log.csv").refusal()
    assert "\\x1b[31m[bold]loss" in cli("classify", "log.csv", "--train", name).out


@pytest.mark.parametrize(
    "log",
    [
        COLUMNS,
        RECORDS,
        {name: np.array(cells)[:, None] for name, cells in COLUMNS.items()},
        {name: list(np.array(cells, np.float32)) for name, cells in COLUMNS.items()},
        COLUMNS | {"step": range(0, 8001, 100)},
        pl.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).set_index("step"),
        pd.DataFrame([*RECORDS, {"step": 8000}]).convert_dtypes(),
    ],
    ids=lambda log: type(log).__name__,
)
def test_columns_in_memory(log):
    assert outcome(classify(log)) == CLEAN


@pytest.mark.parametrize(
    "log",
    [
        3,
        None,
        pytest.param("x" * 5000, id="long"),
        [__file__, COLUMNS],
        [1, 2],
        np.ones((3, 3)),
        {},
        COLUMNS | {"step": np.ones((81, 2))},
    ],
)
def test_other_objects_are_refused(log):
    with pytest.raises(InputError):
        classify(log)


def test_a_trace_has_the_endpoint_of_its_problem():
    problem = gateclock.problem("dev", gate="decay-only")
    trace = reduced(problem, 4000)
    assert classify(trace).criteria == endpoint_of(problem, trace).criteria
    assert classify(trace).brackets["t90"] == (2982, 2983)


def test_rows_are_not_taken_for_steps_unasked():
    history = {"loss": COLUMNS["train_loss"], "val_loss": COLUMNS["val_loss"]}
    with pytest.raises(InputError, match="--every"):
        classify(history)
    assert outcome(classify(history, every=100)) == CLEAN
    long = [{"metric": name, "value": x} for name, cells in history.items() for x in cells[:: len(name) // 4]]
    with pytest.raises(InputError, match="cannot line up"):
        classify(long, every=100)


@pytest.mark.parametrize(
    "name",
    [
        "train_acc",
        "val_accuracy",
        "test_error",
        "best_val_loss",
        "val_loss_std",
        "loss-sweep - val/acc",
        "lr",
    ],
)
def test_other_measures_are_never_taken_for_losses(name):
    assert meaning(name).kind != "loss"


def test_an_accuracy_is_never_taken_for_a_loss():
    accuracy = [1 - loss / 2.5 for loss in COLUMNS["val_loss"]]
    with pytest.raises(InputError, match="a score, not a loss; give it with --heldout-accuracy"):
        classify(COLUMNS | {"val_acc": accuracy}, heldout="val_acc")
    bare = dict(zip(("step", "train", "test"), COLUMNS.values(), strict=True))
    assert outcome(classify(bare)) == CLEAN
    with pytest.raises(InputError, match="'test' rises; name it with --heldout-accuracy"):
        classify(bare | {"test": accuracy})
    assert outcome(classify(bare | {"test": accuracy}, heldout_accuracy="test")) == CLEAN
    with pytest.raises(InputError, match="not an accuracy"):
        classify(bare | {"test": [200] * 81}, heldout_accuracy="test")


@pytest.mark.parametrize(("name", "size"), [("train_loss", 1), ("log_train_loss", 1e6)])
def test_a_logarithm_is_no_loss(name, size):
    train, heldout = (np.log10(size * np.array(COLUMNS[name])) for name in NAMES[1:])
    log = {"step": COLUMNS["step"], name: train, "val_loss": heldout}
    with pytest.raises(InputError, match="--log-base"):
        classify(log)
    assert classify(log, log_base=10).brackets == BRACKETS


def test_two_candidates_are_a_question():
    log = COLUMNS | {"test_loss": [1.0] * len(ROWS)}
    with pytest.raises(InputError, match="'val_loss', 'test_loss'; choose one with --heldout"):
        classify(log)
    assert classify(log, heldout="test_loss").category == "no-stable-t90"
    with pytest.raises(InputError, match="different columns"):
        classify(log, train="val_loss", heldout="val_loss")


def test_a_loggers_counter_is_not_taken_for_the_trainers():
    losses = {name: COLUMNS[name] for name in NAMES[1:]}
    log = losses | {"_step": range(81), "iter": COLUMNS["step"]}
    with pytest.raises(InputError, match="'_step' or 'iter', which differ; choose one with --step"):
        classify(log)
    assert outcome(classify(log, step="iter")) == CLEAN
    # The horizon, a count within each epoch, and the same count from 1.
    for other in [8000] * 81, [row % 7 for row in range(81)], range(1, 8002, 100):
        assert outcome(classify(COLUMNS | {"iterations": other})) == CLEAN


ABANDONED = [(step, math.nan, 9.0) for step in range(3000, 3500, 100)]
UNSORTED = {
    "reversed": ROWS[::-1],
    "shuffled": random.Random(0).sample(ROWS, len(ROWS)),
    "two rows swapped": [*ROWS[:10], ROWS[11], ROWS[10], *ROWS[12:]],
    "parts out of order": ROWS[:20] + ROWS[50:] + ROWS[20:50],
    "every row twice": sorted(ROWS * 2),
    "resumed alike": ROWS[:50] + ROWS[30:],
    "resumed, with values that change nothing": ROWS[:35] + [(s, t * 1.1, v) for s, t, v in ROWS[30:]],
}
# Each has the way of reading it that gives the clean result.
OVERLAPPING = {
    "a step logged again": ([*ROWS[:50], (5000, 9.0, 9.0), *ROWS[50:]], "last"),
    "resumed after diverging": (ROWS[:30] + ABANDONED + ROWS[30:], "last"),
    "resumed off the grid": (ROWS[:30] + [(s + 50, t, v) for s, t, v in ABANDONED] + ROWS[30:], "last"),
    "resumed and stopped sooner": ([*ROWS[:70], (7000, 9.0, 9.0), (9000, 9.0, 9.0), *ROWS[70:]], "last"),
    "a last row about the best step": ([*ROWS, (4400, 0.0, 0.11)], "first"),
    "reversed, with a step logged again": ([(5000, 9.0, 9.0), *ROWS[::-1]], "sort"),
}


@pytest.mark.parametrize("order", UNSORTED)
def test_an_order_that_leaves_no_doubt_gives_the_clean_result_and_a_note(order):
    result = classify(records(UNSORTED[order]))
    assert outcome(result) == CLEAN
    assert result.notes


@pytest.mark.parametrize("order", OVERLAPPING)
def test_rows_that_would_change_the_answer_are_dropped_only_when_asked(order):
    rows, overlap = OVERLAPPING[order]
    with pytest.raises(InputError, match=r"the result depends on which rows stand.*--overlap"):
        classify(records(rows))
    assert outcome(classify(records(rows), overlap=overlap)) == CLEAN


OTHER_SEED = [(step, train * 1.1, heldout * 1.1) for step, train, heldout in ROWS]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS + OTHER_SEED,
        ROWS + [(s + 50, t, v) for s, t, v in OTHER_SEED],
        sorted(ROWS + OTHER_SEED),
        sorted(ROWS + OTHER_SEED[:20]),
        random.Random(0).sample(ROWS + OTHER_SEED, 162),
    ],
)
def test_two_runs_that_nothing_tells_apart_are_refused_even_if_they_agree(rows):
    with pytest.raises(InputError, match="tell runs apart with --run"):
        classify(records(rows))


@pytest.mark.parametrize(
    ("cell", "category"),
    [(cell, "nonfinite") for cell in ("nan", "NaN", "-nan", "inf", "-Infinity", "1e999")]
    + [(cell, "genuine") for cell in ("", " ", "NA", "null", "None", "#N/A")],
)
def test_nan_is_divergence_and_an_empty_cell_is_not(tmp_path, cell, category):
    rows = [(step, cell if step == 6000 else train, heldout) for step, train, heldout in ROWS]
    result = classified(tmp_path, table(rows))
    assert (result.category, result.brackets) == (category, BRACKETS)


def test_nan_and_null_in_json(tmp_path):
    for loss, category in (math.nan, "nonfinite"), (math.inf, "nonfinite"), (None, "genuine"):
        result = classified(tmp_path, lines(records([*ROWS, (8100, loss, loss)])))
        assert result.category == category
    assert result.notes == ("nothing is logged in its last rows, which go on to step 8,100",)
    assert classify(records((step, math.nan, math.nan) for step in range(9))).category == "nonfinite"


def test_nan_that_comes_and_goes_is_a_question():
    frame = pd.DataFrame(records(row for s, t, v in ROWS for row in ((s, t, None), (s, None, v))))
    spiky = records((s, math.nan if s in (500, 700, 900) else t, v) for s, t, v in ROWS)
    with pytest.raises(InputError, match="--nan gap"):
        classify(frame)
    assert outcome(classify(frame, nan="gap")) == CLEAN
    assert classify(spiky, nan="divergence").category == "nonfinite"


def test_losses_on_their_own_steps_each_keep_their_own_brackets():
    rows = [(s, t, None) for s, t, _ in ROWS] + [(s + 30, None, v) for s, _, v in ROWS[::4]]
    result = classify(records(sorted(rows, key=lambda row: row[0])))
    assert result.brackets == {
        "t_mem": (100, 200),
        "t10": (3630, 4030),
        "t50": (4030, 4430),
        "t90": (4030, 4430),
    }
    assert (result.category, result.last_step) == ("genuine", 8000)
    assert "E_mem is from a step near t_mem" in result.notes[0]


def test_past_the_end_of_one_curve_the_other_can_fail_but_adds_no_tail():
    rows = [(s, t, v if s <= 5000 else None) for s, t, v in ROWS]
    assert classify(records(rows)).category == "insufficient-tail"
    assert classify(records([*rows, (8100, 1.0, None)])).category == "train-relapse"
    assert classify(records([*rows, (8100, math.nan, None)])).category == "nonfinite"


def test_a_relapse_keeps_its_times():
    result = classify(records([*ROWS, (8100, 1.5e-05, 2.0)]))
    assert (result.category, result.test_relapse, result.brackets) == ("test-relapse", 8100, BRACKETS)


def test_a_first_loss_that_cannot_be_the_scale_is_refused():
    with pytest.raises(InputError, match="--y-power"):
        classify(records([(0, 0.0, 1.0), *ROWS[1:]]))
