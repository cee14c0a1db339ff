"""Tasks in .npz files."""

import io
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gateclock
from gateclock import InputError
from gateclock.support import limits

PHI, HELDOUT = np.array([[1.0, 2], [3, 4], [5, 7]]), np.array([[8.0, 9], [2, 1]])
THETA = np.array([2.0, -1])
IN_SPAN = {"phi_train": PHI, "phi_heldout": HELDOUT, "theta": THETA}
TARGETS = {"y_train": PHI @ THETA, "y_heldout": HELDOUT @ THETA}
OUT_OF_SPAN = {"phi_train": PHI, "phi_heldout": HELDOUT} | TARGETS


def packed(arrays, save=np.savez):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("tasks") / "task.npz"

    def problem(content):
        path.write_bytes(packed(content) if isinstance(content, dict) else content)
        return gateclock.problem("p1", task=path)

    return problem


def is_clean(problem):
    return all(np.array_equal(getattr(problem, name), array) for name, array in OUT_OF_SPAN.items())


FORMS = {
    "plain": lambda array: array,
    "integer": lambda array: array.astype(np.int16),
    "float32": lambda array: array.astype(np.float32),
    "big-endian": lambda array: array.astype(">f8"),
    "fortran": np.asfortranarray,
    "column": lambda array: array.reshape(len(array), -1),
    "row": np.atleast_2d,
}


@pytest.mark.parametrize("arrays", [IN_SPAN, OUT_OF_SPAN, IN_SPAN | TARGETS], ids=["theta", "y", "both"])
@pytest.mark.parametrize("form", FORMS)
def test_arrays_in_any_usual_form_give_the_clean_problem(load, arrays, form):
    problem = load({name: FORMS[form](array) for name, array in arrays.items()})
    assert is_clean(problem)
    assert (problem.theta is not None) == ("theta" in arrays)


def test_letter_case_compression_and_other_arrays_do_not_matter(load):
    arrays = {name.title(): array for name, array in IN_SPAN.items()} | {"notes": np.array([{}])}
    assert is_clean(load(packed(arrays, np.savez_compressed)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"X": PHI, "y": THETA}, "no phi_train.*it holds X, y"),
        ({"phi_train": PHI, "phi_heldout": HELDOUT, "y_train": PHI[:, 0]}, "no y_heldout"),
        (IN_SPAN | {"Theta": THETA}, "theta twice"),
        (IN_SPAN | {"y_train": PHI @ THETA + 1e-9}, "y_train is not phi_train @ theta"),
        (IN_SPAN | TARGETS | {"y_heldout": np.ones(2)}, "y_heldout is not phi_heldout @ theta"),
        (IN_SPAN | {"phi_train": PHI.T}, "one column for each rule"),
        (IN_SPAN | {"phi_train": PHI[:, 0]}, r"phi_train has shape \(3,\)"),
        (IN_SPAN | {"phi_heldout": HELDOUT[:0]}, "at least one row"),
        (IN_SPAN | {"theta": np.ones(3)}, r"theta has shape \(3,\).*needs \(2,\)"),
        (OUT_OF_SPAN | {"y_train": PHI}, r"y_train has shape \(3, 2\)"),
        (IN_SPAN | {"phi_train": np.where(PHI == 4, np.nan, PHI)}, r"phi_train\[1, 1\] is not a finite"),
        (IN_SPAN | {"theta": THETA + 1j}, "real numbers, not complex"),
        (IN_SPAN | {"theta": np.array(["1", "2"])}, "real numbers"),
        (packed(IN_SPAN)[:-30], "not a whole .npz"),
        (packed(IN_SPAN).replace(np.float64(7).tobytes(), np.float64(6).tobytes()), "CRC"),
        (b"", "not a whole .npz"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_archive_is_one_line_that_names_the_cause(load, content, cause):
    with pytest.raises(InputError, match=f"task.npz.*{cause}"):
        load(content)


def test_nothing_is_unpickled(load, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    with pytest.raises(InputError, match="never unpickled"):
        load(IN_SPAN | {"theta": np.array([Toucher(), Toucher()])})
    assert not (tmp_path / "unpickled").exists()


def claiming(shape):
    """An archive whose phi_train has this shape in its header, and no data."""
    header, file = io.BytesIO(), io.BytesIO(packed({"phi_heldout": HELDOUT, "theta": THETA}))
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("phi_train.npy", header.getvalue())
    return file.getvalue()


def test_sizes_are_refused_before_memory_is_spent(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**23)
    cases = {
        "unpacked size .* above the limit": packed(
            IN_SPAN | {"phi_train": np.zeros((2**20, 2))}, np.savez_compressed
        ),
        "rows .* above the limit": claiming((10**12, 2)),
        "rules .* above the limit": claiming((2, 5000)),
        "entries .* above the limit": claiming((10**6, 4000)),
        "do not fill its shape": claiming((10**6, 2)),
    }
    load(IN_SPAN)  # so that imports are not counted
    tracemalloc.start()
    try:
        for cause, content in cases.items():
            with pytest.raises(InputError, match=cause):
                load(content)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@given(st.sampled_from([np.savez, np.savez_compressed]), st.data())
def test_a_damaged_archive_gives_the_clean_problem_or_an_input_error(load, save, data):
    content = bytearray(packed(IN_SPAN, save))
    places = st.integers(0, len(content) - 1)
    for place, byte in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), min_size=1, max_size=3)):
        content[place] = byte
    with suppress(InputError):
        assert is_clean(load(bytes(content)))
