"""Logs as trainers and spreadsheets save them: the clean result, or one line that names the cause."""

import json
import pickle
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs.samples import CLEAN, COLUMNS, NAMES, RECORDS, ROWS, classified, lines, outcome, table

from gateclock import InputError
from gateclock.support import limits

CSV, SEMICOLONS = table(), table(separator=";").replace(".", ",")
WANDB = [f"best-test-7 - {side}/loss{end}" for side in ("train", "val") for end in ("", "__MIN", "__MAX")]
LONG = [(s, name, value) for s, *losses in ROWS for name, value in zip(NAMES[1:], losses, strict=True)]
SAME = {
    "csv": CSV,
    "tsv": table(separator="\t"),
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "csv module on windows": CSV.replace("\n", "\r\r\n"),
    "no last line end": CSV.rstrip(),
    "spaces": CSV.replace(",", " , "),
    "trailing separator": CSV.replace("\n", ",\n"),
    "savetxt": "# " + table([(f"{step:.18e}", *losses) for step, *losses in ROWS], separator="   "),
    "decimal commas": SEMICOLONS,
    "decimal commas, and a point in the title": "v1.2\n" + SEMICOLONS,
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands by points": re.sub(r"(?m)^(\d)(\d{3});", r"\1.\2;", SEMICOLONS),
    "thousands by spaces": re.sub(r"(?m)^(\d)(\d{3});", r"\1 \2;", SEMICOLONS),
    "thousands by commas": re.sub(r"(?m)^(\d)(\d{3}),", r'"\1,\2",', CSV),
    "letter case": table(names=("Step", "Train Loss", "ValLoss")),
    "titles": 'sep=;\nRun "7;;\nlr;0,001;\ntrain loss;val loss\n;;\n' + SEMICOLONS,
    "latin-1 title": ("Größe\n" + CSV).encode("latin-1"),
    "empty rows": "\n" + CSV.replace("\n", "\n\n,,\n"),
    "footers": CSV + "mean,0.5,0.7\nTraining finished\n",
    "totals, named in a column that is not read": table([(9, *row) for row in ROWS], ("Wall time", *NAMES))
    + "Total,324000,5.1,108\n",
    "header again": CSV.replace("\n500,", "\nstep,train_loss,val_loss\n500,"),
    "notes over two lines": table([(*row, '"a,\nb"') for row in ROWS], (*NAMES, "note")),
    "accuracies first": table([(0.5, 0.5, *row) for row in ROWS], ("train_acc", "val_accuracy", *NAMES)),
    "lightning": table(
        [row for s, t, v in ROWS for row in ((s // 900, s, "", t, ""), (s // 900, s, "", "", v))]
        + [(8, 8000, 9.9, "", "")],
        ("epoch", "step", "test_loss", "train_loss", "val_loss"),
    ),
    "wandb": table(
        [[f'"{cell}"' for cell in (s // 100, s, t, 0, 9, v, 0, 9)] for s, t, v in ROWS],
        [f'"{name}"' for name in ("Step", "trainer/global_step", *WANDB)],
    ),
    "long": table(LONG, ("step", "metric", "value")),
    "long, with text in other metrics": table([*LONG, (0, "optimizer", "adamw")], ("step", "tag", "value")),
    "long, by split and metric": table(
        [(s, *name.split("_"), value) for s, name, value in LONG], ("step", "split", "metric", "value")
    ),
    "a split column": table(
        [(s, name[:-5], value) for s, name, value in LONG], ("step", "phase", "loss"), " "
    ),
    "a column that only looks like a split": table([(*row, "mnist") for row in ROWS], (*NAMES, "dataset")),
    "one seed": table([(*row, 7) for row in ROWS], (*NAMES, "seed")) + "mean,1,1,\n",
    "jsonl with a split": lines({"step": s, "split": name[:-5], "loss": value} for s, name, value in LONG),
    "a split spelt in two ways": lines(
        {"step": s, "split": name[:-5] if s else name[:-5].title(), "loss": value} for s, name, value in LONG
    ),
    "cut in a row": CSV + "8100,1.5",
    "cut in an exponent": CSV + "8100,1.5e-05,1e-",
    "cut in quotes": CSV + '8100,1.5e-05,"1',
    "jsonl": lines(),
    "jsonl with bom, crlf and empty lines": "\ufeff" + lines().replace("\n", "\r\n\r\n"),
    "jsonl with nested summaries": lines([{"_meta": {"steps": 9}}, *RECORDS, {"_summary": {"val_loss": 9}}]),
    "jsonl with flat summaries": lines([{"steps": 9, "train_loss": "mse"}, *RECORDS, {"val_loss": 9}]),
    "jsonl nested": lines({"step": s, "train": {"loss": t}, "eval": {"loss": v}} for s, t, v in ROWS),
    "jsonl nested from halfway": lines(
        {"step": s, "loss": t} | ({"val/loss": v} if s < 4000 else {"val": {"loss": v}}) for s, t, v in ROWS
    ),
    "jsonl with nan elsewhere": lines(record | {"norm": float("nan")} for record in RECORDS),
    "jsonl of text": lines({key: str(value) for key, value in record.items()} for record in RECORDS),
    "jsonl cut": lines() + '{"step": 8100, "train_loss": 1.5',
    "json columns": json.dumps(COLUMNS | {"config": {"lr": 0.1}}),
    "json columns, indented": json.dumps({"history": COLUMNS}, indent=1),
    "json rows": "[\n" + lines().replace("}\n{", "},\n{") + "]",
    "json from pandas": json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}),
    "transformers": json.dumps(
        {
            "global_step": 8000,
            "log_history": [
                *(row for s, t, v in ROWS for row in ({"loss": t, "step": s}, {"eval_loss": v, "step": s})),
                {"train_loss": 0.7, "step": 8000},
            ],
        }
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_clean_result(tmp_path, form):
    result = classified(tmp_path, SAME[form])
    assert outcome(result) == CLEAN
    assert any("cut short" in note for note in result.notes) == ("cut" in form)


REFUSED = {
    "it is empty": " \n",
    "no rows below its header": table([]),
    "no header": CSV.partition("\n")[2],
    "not UTF-8": CSV.encode("utf-16"),
    "'#DIV/0!' at line 7, not a number": CSV.replace("\n500,1.5e-05", "\n500,#DIV/0!"),
    "line 7 has a value, but its step is '5OO'": CSV.replace("\n500,", "\n5OO,"),
    "line 7 has a value, but its step is ''": CSV.replace("\n500,", "\n,"),
    "line 82 has a value, but its step is '8k'": CSV.replace("\n8000,", "\n8k,"),
    "line 62 has a value": table([*ROWS[:60], *(("", t, v) for _, t, v in ROWS[60:])]),
    "0.5 at line 7, not a count": CSV.replace("\n500,", "\n0.5,"),
    "line 2 has extra cells; name them, or use decimal points": CSV.replace(".", ","),
    "line 7 has extra cells": CSV.replace("\n500,", "\n500,1.500,"),
    "line 7 starts a table with other columns": CSV.replace("\n500,", "\nstep,val_loss,train_loss\n500,"),
    "mixes decimal commas and points": SEMICOLONS.replace("1,0", "1.0"),
    "may mark decimals or thousands": table([(0, "2,500", "2,500"), (1, "1,250", 3)], separator="\t"),
    "stray quote": table([(*row, '5"') for row in ROWS[:80]], (*NAMES, "note")),
    "not sound CSV": CSV.replace("\n500,", '\n500,"'),
    "two columns are named 'val_loss'": table([(*row, 1) for row in ROWS], (*NAMES, "val_loss")),
    "no heldout loss": table([(s, t, "") for s, t, _ in ROWS]),
    "no heldout loss or accuracy": table([(s, t, v if s == 8000 else "") for s, t, v in ROWS]),
    "last line has no line end": table([(s, v, t) for s, t, v in ROWS], ("step", "val_loss", "loss"))
    + "8100,0.1,1.5",
    "logged anew at step 800": table([(t, v, s) for s, t, v in ROWS], ("loss", "val_loss", "step"))[:-2],
    "line 6 is not a whole JSON": lines().replace('{"step": 500,', '{"step": 5{"step": 500,'),
    "line 81 is not a whole JSON": lines()[:-1] + ",\n",
    "line 82 is not a whole JSON object": lines() + "3\n",
    "'True' at line 13": lines()
    .replace("\n", "\n\n")
    .replace('600, "train_loss": 1.5e-05', '600, "train_loss": true'),
    "it is not whole JSON": json.dumps(COLUMNS, indent=1)[:-40],
    "free text": "Starting\n" + "".join(f"step {s}: train loss {t}, val loss {v}\n" for s, t, v in ROWS),
    "it is free text": "".join(f"[Epoch {s}/8000] loss={t} val_loss={v}\n" for s, t, v in ROWS),
    "'step split loss'": "".join(f"{s} train {t}\n{s} val {v}\n" for s, t, v in ROWS),
    "free text, not": "".join(f"{record}\n" for record in RECORDS),
    "holds a list at line 2": table([[f'"{cells}"' for cells in COLUMNS.values()]]),
    "nothing is unpickled": pickle.dumps(COLUMNS),
    "differ in length": json.dumps(COLUMNS | {"val_loss": [1, 2]}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_names_its_cause(tmp_path, cause):
    with pytest.raises(InputError, match=f"log: .*{re.escape(cause)}"):
        classified(tmp_path, REFUSED[cause])


def test_a_key_on_few_lines_of_a_long_log_is_still_seen(tmp_path):
    records = [{"step": step, "loss": 1.0, "val_loss": 1.0} for step in range(20_000)]
    for step in 9_001, 15_001:
        records[step]["test_loss"] = 1.0
    with pytest.raises(InputError, match="'val_loss', 'test_loss'; choose one"):
        classified(tmp_path, lines(records))


@pytest.mark.parametrize(
    ("limit", "form"),
    [
        *(("MAX_LOG_ROWS", form) for form in ("csv", "jsonl", "json columns", "transformers")),
        *(("MAX_LOG_COLUMNS", form) for form in ("csv", "jsonl")),
        ("MAX_JSON_LOG_BYTES", "json columns"),
    ],
)
def test_limits_of_size(tmp_path, monkeypatch, limit, form):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="above the limit of 2"):
        classified(tmp_path, SAME[form])


@pytest.mark.slow
@pytest.mark.parametrize("form", ["csv", "decimal commas", "jsonl"])
def test_a_log_cut_at_any_byte_is_never_misread(tmp_path, form):
    whole = SAME[form]
    for cut in range(1, 70):
        try:
            result = classified(tmp_path, whole[:-cut])
        except InputError as error:
            assert "may be cut short" in str(error)
        else:
            assert outcome(result)[:3] == CLEAN[:3]


JUNK = st.binary(max_size=3) | st.sampled_from(
    [*(bytes([byte]) for byte in b'\n\r\t ",;.-e{}[]:#'), b"NaN", b"1e999", b"9" * 400, b"null", b"\\ud800"]
)


@pytest.mark.slow
@settings(max_examples=max(250, settings().max_examples))
@given(st.sampled_from(list(SAME.values())), st.data())
def test_a_damaged_log_gives_a_result_or_an_input_error(tmp_path_factory, content, data):
    content = bytearray(content.encode() if isinstance(content, str) else content)
    places = st.integers(0, 120) | st.integers(0, len(content)) | st.integers(-40, -1)
    for place, width, junk in data.draw(st.lists(st.tuples(places, st.integers(0, 8), JUNK), max_size=4)):
        content[place : place + width] = junk
    with suppress(InputError):
        result = classified(tmp_path_factory.getbasetemp(), bytes(content))
        assert '"category"' in json.dumps(result.to_json(), allow_nan=False) and str(result)
