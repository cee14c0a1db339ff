"""Several runs get a result each, the parts of one run are joined, and nothing else is."""

import csv

import pytest
from logs.samples import CLEAN, NAMES, ROWS, classified, lines, outcome, table

from gateclock import InputError, classify

SOONER = [(step, train, ROWS[min(row + 20, 80)][2]) for row, (step, train, _) in enumerate(ROWS[:50])]
SEEDS = [(*row, 0) for row in ROWS] + [(*row, 1) for row in SOONER]


def times(result):
    return {run.run: run.t90 for run in result.runs}


def saved(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    return [folder / name for name in files]


def side(index, name, rows=ROWS):
    return table([(row[0], row[index]) for row in rows], ("Step", name))


@pytest.mark.parametrize("rows", [SEEDS, sorted(SEEDS)], ids=["stacked", "interleaved"])
def test_a_seed_column_gives_a_result_for_each_seed(tmp_path, rows):
    names = (*NAMES, "seed")
    for content in table(rows, names), lines(dict(zip(names, row, strict=True)) for row in rows):
        assert times(classified(tmp_path, content)) == {"seed=0": 4400, "seed=1": 2400}


def test_another_column_tells_runs_apart_once_it_is_named(tmp_path):
    content = table([(*row, 5) for row in SEEDS], (*NAMES, "wd", "seed"))
    with pytest.raises(InputError, match="--run"):
        classified(tmp_path, content)
    assert times(classified(tmp_path, content, run=["wd", "seed"])) == {
        "wd=0, seed=5": 4400,
        "wd=1, seed=5": 2400,
    }


def test_a_run_that_stopped_at_once_is_named(tmp_path):
    result = classified(tmp_path, table([*SEEDS, (*ROWS[0], 2)], (*NAMES, "seed")))
    assert len(result.runs) == 2 and "'seed=2' has no curve" in str(result)


def test_a_seed_that_changes_on_every_row(tmp_path):
    content = table([(*row, row[0]) for row in ROWS], (*NAMES, "seed"))
    with pytest.raises(InputError, match="--one-run"):
        classified(tmp_path, content)
    assert outcome(classified(tmp_path, content, one_run=True)) == CLEAN


def test_columns_of_different_runs_are_not_paired(tmp_path):
    content = table(names=("Step", "a - train/loss", "b - val/loss"))
    for named in {}, {"train": "a - train/loss", "heldout": "b - val/loss"}:
        with pytest.raises(InputError, match="run 'a': it has no"):
            classified(tmp_path, content, **named)
    assert outcome(classified(tmp_path, content, one_run=True)) == CLEAN


def test_an_export_of_two_whole_runs(tmp_path):
    names = ["Step", *(f"{run} - {side}/loss" for run in "ab" for side in ("train", "val"))]
    content = table([(*row, *(SOONER[i][1:] if i < 50 else ("", ""))) for i, row in enumerate(ROWS)], names)
    assert times(classified(tmp_path, content)) == {"a": 4400, "b": 2400}
    assert classified(tmp_path, content, train=names[3], heldout=names[4]).t90 == 2400


@pytest.mark.parametrize(
    "files",
    [
        {"run-7-tag-train_loss.csv": side(1, "Value"), "run-7-tag-val_loss.csv": side(2, "Value")},
        {
            f"{name}_loss.csv": table(
                [(9, row[0], row[at]) for row in ROWS], ("Wall time", "Step", "Value"), ", "
            )
            for at, name in ((1, "train"), (2, "val"))
        },
        {"train_log.csv": side(1, "loss"), "val_log.csv": side(2, "loss")},
        {"train/log.csv": side(1, "loss"), "eval/log.csv": side(2, "eval_loss")},
    ],
)
def test_a_run_kept_in_two_files(tmp_path, files):
    assert outcome(classify(saved(tmp_path, files))) == CLEAN


def test_files_are_joined_only_where_their_names_agree(tmp_path):
    halves = {"a_train.csv": side(1, "loss"), "b_val.csv": side(2, "loss", SOONER)}
    with pytest.raises(InputError, match="--one-run"):
        classify(saved(tmp_path, halves))
    whole = halves | {"a_val.csv": side(2, "loss"), "b_train.csv": side(1, "loss", SOONER)}
    assert times(classify(saved(tmp_path, whole))) == {"a.csv": 4400, "b.csv": 2400}
    parts = saved(tmp_path, {"train.csv": table(ROWS[:30]), "test.csv": table(ROWS[30:])})
    assert len(classify(parts).runs) == 2
    assert outcome(classify(parts, one_run=True)) == CLEAN


def test_the_command_prints_and_writes_a_row_for_each_run(cli, tmp_path):
    saved(tmp_path, {"=a$.csv": table(), "b.csv": table(SOONER)})
    found = cli("classify", "=a$.csv", "b.csv", "--json", "--out", "out").json
    assert "category" not in found and [run["t90"] for run in found["runs"]] == [4400, 2400]
    assert "grokked at 2,400" in cli("classify", "=a$.csv", "b.csv").out.splitlines()[2]
    rows = csv.DictReader((tmp_path / "out/classification.csv").read_text().splitlines())
    assert [(row["run"], row["reading"], row["t90"]) for row in rows] == [
        ("'=a$.csv", "grokked", "4400"),
        ("b.csv", "grokked", "2400"),
    ]
    assert (tmp_path / "out/classification.png").read_bytes().startswith(b"\x89PNG")


def test_a_users_table_of_the_same_name_is_kept(cli, tmp_path):
    log = "step,train_loss,val_loss\n" + "".join(f"{t},{0.5**t},{0.9**t}\n" for t in range(50))
    (tmp_path / "log.csv").write_text(log)
    for _ in range(2):
        assert cli("classify", "log.csv", "--out", ".").code == 0
    (tmp_path / "classification.csv").write_text(log)
    assert "not written by this release" in cli("classify", "classification.csv", "--out", ".").refusal()
    assert (tmp_path / "classification.csv").read_text() == log
