"""TensorBoard's events, MLflow's metrics and .npz archives."""

import io
import sys
from contextlib import suppress

import numpy as np
import pytest
from logs.samples import CLEAN, COLUMNS, ROWS, classified, outcome
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from gateclock import InputError, classify
from gateclock.support import limits

EVENTS = "events.out.tfevents.1.host"


def events(tags, rows=ROWS, tensors=False):
    """`tags` maps each tag to its place in a row. PyTorch writes simple values, and TensorFlow tensors."""
    writer = RecordWriter(file := io.BytesIO())
    for row in rows:
        for tag, index in tags.items():
            value = {"tensor": make_tensor_proto(row[index])} if tensors else {"simple_value": row[index]}
            writer.write(Event(step=row[0], summary={"value": [{"tag": tag} | value]}).SerializeToString())
    return file.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


WHOLE = events({"Loss/train": 1, "Loss/test": 2, "lr": 0})


def test_an_event_file(tmp_path):
    assert outcome(classified(tmp_path, WHOLE, EVENTS)) == CLEAN


def test_folders_of_events_are_runs_or_their_sides_or_their_parts(tmp_path):
    put(tmp_path / "keras/train" / EVENTS, events({"epoch_loss": 1}, tensors=True))
    put(tmp_path / "keras/validation" / EVENTS, events({"epoch_loss": 2}, tensors=True))
    for part, rows in enumerate([ROWS[:50], ROWS[40:]]):
        put(tmp_path / "resumed" / f"{EVENTS}.{part}", events({"train_loss": 1, "val_loss": 2}, rows))
    assert {run.run: outcome(run) for run in classify(tmp_path).runs} == {"keras": CLEAN, "resumed": CLEAN}
    assert outcome(classify(tmp_path / "keras")) == CLEAN


def test_events_that_end_early_are_noted_and_damaged_ones_refused(tmp_path):
    result = classified(tmp_path, WHOLE[:-5], EVENTS)
    assert outcome(result) == CLEAN and "cut short" in result.notes[0]
    for place in range(5000, 5060):  # every part of a record, its length included
        with pytest.raises(InputError, match="damaged"):
            classified(tmp_path, WHOLE[:place] + bytes([WHOLE[place] ^ 0x40]) + WHOLE[place + 1 :], EVENTS)


def test_events_without_their_library(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(InputError, match=r"pip install 'gateclock\[tensorboard\]'"):
        classified(tmp_path, WHOLE, EVENTS)


def test_mlflow(tmp_path):
    for run in "0/a1", "0/b2":
        for name, index in ("train/loss", 1), ("val_loss", 2), ("lr", 0):
            content = "".join(f"1700000000000 {row[index]} {row[0]}\n" for row in ROWS)
            put(tmp_path / run / "metrics" / name, content.encode())
    assert {run.run: outcome(run) for run in classify(tmp_path).runs} == {"a1": CLEAN, "b2": CLEAN}
    assert outcome(classify(tmp_path / "0/a1")) == outcome(classify(tmp_path / "0/a1/metrics")) == CLEAN
    put(tmp_path / "0/a1/metrics/val_loss", b"1700000000000 2.5 900\n1700000000000 2.5 100")
    with pytest.raises(InputError, match="val_loss: line 2 is not a whole"):
        classify(tmp_path)


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"name its logs, as in .*\*\.csv"):
        classify(tmp_path)


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def test_an_npz_is_never_unpickled(tmp_path):
    trap = np.array([Trap()])
    assert outcome(classified(tmp_path, npz(**COLUMNS, config=trap, seed=3), "log.npz")) == CLEAN
    with pytest.raises(InputError, match="'val_loss' is pickled"):
        classified(tmp_path, npz(**COLUMNS | {"val_loss": trap}), "log.npz")


def test_an_npz_of_several_runs_side_by_side_is_not_flattened(tmp_path):
    for shape in (2, 81), (81, 2):
        with pytest.raises(InputError, match=r"differ in length|holds a list"):
            classified(tmp_path, npz(**COLUMNS | {"val_loss": np.ones(shape)}), "log.npz")


def test_an_npz_is_limited_by_its_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacked"):
        classified(tmp_path, npz(**COLUMNS, weights=np.zeros(10_000)), "log.npz")


def test_a_damaged_npz_is_never_misread(tmp_path):
    whole = npz(**COLUMNS)
    for place in range(0, len(whole), 7):
        with suppress(InputError):
            assert (
                outcome(classified(tmp_path, whole[:place] + b"\xff" + whole[place + 1 :], "a.npz")) == CLEAN
            )
