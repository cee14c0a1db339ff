"""Files are read within limits, and written whole or not at all."""

import errno
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateclock import InputError
from gateclock.support.files import read_bytes, read_json, write_text, writing


@pytest.fixture(params=["hard links", "no hard links"])
def either_file_system(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", refuse)


@pytest.mark.usefixtures("either_file_system")
def test_a_report_is_replaced_and_a_result_is_not(tmp_path):
    path = tmp_path / "new" / ("n" * 250 + ".json")
    write_text(path, "first", replace=False)
    with pytest.raises(InputError, match="never overwritten"):
        write_text(path, "second", replace=False)
    assert path.read_text() == "first"
    write_text(path, "third", replace=True)
    assert (path.read_text(), list(path.parent.iterdir())) == ("third", [path])


def test_of_racing_writers_exactly_one_wins(tmp_path, monkeypatch):
    ready = threading.Barrier(8)
    for name in "link", "rename", "replace":  # each writer has made every check before any of them publishes
        publish = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *paths, publish=publish: (ready.wait(60), publish(*paths)))

    def write(text):
        try:
            write_text(tmp_path / "result", text, replace=False)
        except InputError:
            return None
        return text

    with ThreadPoolExecutor(8) as writers:
        assert list(filter(None, writers.map(write, "abcdefgh"))) == [(tmp_path / "result").read_text()]


def test_an_interrupted_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "result", replace=False) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert not any(tmp_path.iterdir())


def test_a_kill_leaves_the_old_file_and_nothing_that_looks_like_a_new_one(python, tmp_path):
    (tmp_path / "report.json").write_text("old")
    script = """
import os, pathlib, signal
from gateclock.support.files import writing
with writing(pathlib.Path("report.json"), replace=True) as scratch:
    scratch.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert python("-c", script).code == -signal.SIGKILL
    assert [path.read_text() for path in tmp_path.glob("*.json")] == ["old"]


def test_a_disk_that_fills_midway_keeps_the_old_file(python, tmp_path):
    (tmp_path / "report.json").write_text("old")
    script = """
import pathlib, resource
from gateclock.support.files import write_text
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
write_text(pathlib.Path("report.json"), "x" * 5000, replace=True)
"""
    assert python("-c", script).err.endswith("InputError: cannot write report.json: File too large\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"report.json": "old"}


def test_a_disk_found_full_only_on_flushing_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"cannot write .*result: No space left"):
        write_text(tmp_path / "result", "text", replace=False)
    assert not any(tmp_path.iterdir())


def test_an_unwritable_folder_is_one_line(python, tmp_path):
    script = """
import os, pathlib
from gateclock.support.files import write_text
os.chmod(".", 0o555)
if os.getuid() == 0:  # root may write anywhere
    os.setuid(65534)
write_text(pathlib.Path("result"), "text", replace=False)
"""
    assert python("-c", script).err.endswith("InputError: cannot write result: Permission denied\n")


def test_a_file_or_folder_in_the_way_is_named(tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(InputError, match="Not a directory"):
        write_text(tmp_path / "file" / "result", "text", replace=True)
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match="Is a directory"):
        write_text(tmp_path / "folder", "text", replace=True)


def test_a_file_past_the_limit_is_refused_under_a_memory_cap(python, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**31)  # sparse, so it takes no disk
    script = """
import pathlib, resource
from gateclock.support.files import read_bytes
resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))
read_bytes(pathlib.Path("huge"))
"""
    assert python("-c", script).err.endswith("is 2,147,483,648, above the limit of 1,073,741,824\n")
    os.truncate(tmp_path / "huge", 2**29)
    assert python("-c", script).err.endswith("InputError: cannot read huge: out of memory\n")


def test_a_pipe_is_read_whole_within_the_same_limit(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as writer:
        writer.submit(pipe.write_bytes, b"x" * 100)
        assert read_bytes(pipe, 100) == b"x" * 100
        writer.submit(pipe.write_bytes, b"x" * 101)
        with pytest.raises(InputError, match="above the limit"):
            read_bytes(pipe, 100)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"kind": "case", "ver', "not whole JSON"),
        ("[" * 100_000, "not whole JSON"),
        ('{"kind": "case", "version": 1, "eta": NaN}', "NaN is not a JSON number"),
        ("[]", "has kind None, not 'case'"),
        ('{"kind": "sweep", "version": 1}', "has kind 'sweep', not 'case'"),
        ('{"kind": "case", "version": true}', "no valid format version"),
        ('{"kind": "case", "version": 2}', "newer than 1; upgrade"),
    ],
    ids=lambda value: value[:20],
)
def test_json_of_ours_is_refused_unless_whole_and_known(tmp_path, text, cause):
    path = tmp_path / "case.json"
    path.write_bytes(b'\xef\xbb\xbf{"kind": "case",\r\n"version": 1}')
    assert read_json(path, {"case": 1}) == {"kind": "case", "version": 1}
    path.write_text(text)
    with pytest.raises(InputError, match=cause):
        read_json(path, {"case": 1})
