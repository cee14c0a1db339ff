"""Files and folders as sheets. TensorBoard's events, MLflow's metrics and .npz archives are read here."""

import io
import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gateclock.studies.logs.delimited import read_delimited
from gateclock.studies.logs.json_and_objects import read_json, read_object
from gateclock.studies.logs.names import is_usual
from gateclock.studies.logs.sheet import Sheet
from gateclock.support import limits
from gateclock.support.errors import InputError, blaming
from gateclock.support.files import read_bytes

_NO_ROWS = dict.fromkeys(("step", "metric", "value"), ())
_FLOAT_TYPES = 1, 2, 19  # TensorBoard's codes for 32, 64 and 16 bits


def sheets(path: Path, named: Collection[str]) -> Iterator[tuple[Path, Sheet]]:
    """Each sheet under `path`, with the file or folder that says which run it belongs to."""
    is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a name that cannot be read)
    files = sorted(file for file in path.rglob("*tfevents*") if file.is_file()) if is_folder else [path]
    for file in files:
        data, is_events = read_bytes(file), "tfevents" in file.name
        with blaming(file):
            yield (file.parent, _events(file, data)) if is_events else (file, _file(file, data, named))
    folders = [] if files else [one for one in path.rglob("") if one.resolve().name == "metrics"]
    if not (files or folders):
        raise InputError(f"{path} holds no TensorBoard or MLflow run; name its logs, as in {path}/*.csv")
    yield from ((folder.parent, _mlflow(folder)) for folder in sorted(folders))


def _file(path: Path, data: bytes, named: Collection[str]) -> Sheet:
    if (suffix := path.suffix.lower()) == ".npz":
        return _npz(data, named)
    data = (data if b"\n" in data else data.replace(b"\r", b"\n")).removeprefix(b"\xef\xbb\xbf")
    if b"\0" in (head := data[:4096].lstrip()) or head.startswith(b"\x80"):
        raise InputError("it is not UTF-8 text, and nothing is unpickled; save it as UTF-8 CSV, JSON or .npz")
    if not head and not data.strip():
        raise InputError("it is empty; give a log with at least two steps")
    blocks = np.array_split(np.frombuffer(data, np.uint8), len(data) // 2**18 + 1)  # bytes.count is slower
    lines = sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks) + (not data.endswith(b"\n"))
    limits.within("its number of lines", lines, limits.MAX_LOG_ROWS)
    looks_like_json = suffix not in (".csv", ".tsv") and head.lstrip(b"[{ \t\r\n")[:1] == b'"' != head[:1]
    is_json = looks_like_json or suffix in (".json", ".jsonl", ".ndjson")
    return (read_json if is_json else read_delimited)(data, lines, named)


def _npz(data: bytes, named: Collection[str]) -> Sheet:
    try:
        archive, arrays = np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False), {}
        size = sum(member.file_size for member in archive.zip.infolist()) if archive.zip else 0
    except Exception:  # zipfile has several ways to say that a file is damaged
        raise InputError("it is not a whole .npz; save it again with numpy.savez") from None
    limits.within("its size in bytes, unpacked,", size, limits.MAX_FILE_BYTES)
    for name in archive.files:
        try:
            arrays[name] = archive[name]
        except Exception:
            if is_usual(name) or name in named:  # others, such as the settings, are not needed
                raise InputError(f"{name!r} is pickled or damaged; save it as an array of floats") from None
    return read_object(arrays)


def _events(path: Path, data: bytes) -> Sheet:
    try:
        from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import masked_crc32c
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise InputError("to read TensorBoard's events, run: pip install 'gateclock[tensorboard]'") from None
    rows, unread = [], len(data)
    for record in RawEventFileLoader(str(path.resolve())).Load():  # which stops in silence at any damage
        event, unread = Event.FromString(record), unread - len(record) - 16  # a length and two checksums
        for value in event.summary.value:
            is_float = value.tensor.dtype in _FLOAT_TYPES and not value.tensor.tensor_shape.dim
            if is_float or value.HasField("simple_value"):
                number = float(make_ndarray(value.tensor)) if is_float else value.simple_value
                rows.append({"step": event.step, "metric": value.tag, "value": number})
    length, checksum = np.frombuffer(data[-unread:][:12].ljust(12), "<u8,<u4").item()
    if unread >= 12 and not (length + 16 > unread and checksum == masked_crc32c(data[-unread:][:8])):
        raise InputError(f"its last {unread:,} bytes are damaged; copy it again, or export it as CSV")
    notes = (f"the last {unread:,} bytes of {path.name} are cut short, and were left out",) * bool(unread)
    return replace(read_object(rows or _NO_ROWS), notes=notes)


def _mlflow(folder: Path) -> Sheet:
    """Each file is one metric, and each of its lines begins with a time, a value and a step."""
    rows: list[dict[str, float | str]] = []
    for file in sorted(file for file in folder.rglob("[!.]*") if file.is_file()):
        metric = file.relative_to(folder).as_posix()
        for number, line in enumerate(read_bytes(file).splitlines(keepends=True), 1):
            try:
                cells = line.split()
                rows += [{"step": int(cells[2]), "metric": metric, "value": float(cells[1])}] if cells else []
                if number > 1 and line[-1:].isdigit() and int(cells[2]) < int(rows[-2]["step"]):
                    raise ValueError  # its step has lost a digit
            except ValueError, IndexError:
                raise InputError(f"{file}: line {number} is not a whole 'time value step'; mend it") from None
    return read_object(rows or _NO_ROWS)
