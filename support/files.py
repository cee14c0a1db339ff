"""Reading users' files within limits, and writing ours whole or not at all."""

import json
import os
import re
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

lazy from filelock import FileLock, Timeout
lazy from pydantic import BaseModel, ValidationError

from gateclock.support import limits
from gateclock.support.errors import InputError


@contextmanager
def reading(path: Path, limit: int = limits.MAX_FILE_BYTES) -> Iterator[BinaryIO]:
    """Open a user's file, unless it is above `limit` bytes."""
    if "\0" in str(path):
        raise InputError(f"cannot read {str(path)!r}: a path has no null character")
    try:
        with path.open("rb") as file:
            limits.within(f"the size of {path} in bytes", os.fstat(file.fileno()).st_size, limit)
            yield file
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"cannot read {path}: out of memory") from None


def read_bytes(path: Path, limit: int = limits.MAX_FILE_BYTES) -> bytes:
    with reading(path, limit) as file:
        blocks = [file.read(os.fstat(file.fileno()).st_size)]
        size = len(blocks[0])
        # A pipe or a device has no size to ask for, so the limit is kept while reading too.
        while block := file.read(2**20):
            blocks.append(block)
            size += len(block)
            limits.within(f"the size of {path} in bytes", size, limit)
        return b"".join(blocks)


def read_text(path: Path, limit: int = limits.MAX_FILE_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_json(path: Path, versions: dict[str, int]) -> dict[str, Any]:
    """One of our JSON files. `versions` maps each kind that may be here to its newest known version."""
    data = read_bytes(path)
    try:
        document = json.loads(data, parse_constant=_refuse_constant)
    except MemoryError:
        raise InputError(f"cannot read {path}: out of memory") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON: {error}") from None
    require_format(document, versions, path)
    return dict(document)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def require_format(document: Any, versions: dict[str, int], source: object) -> None:
    """Refuse a document of another kind, or from a later release."""
    kind = document.get("kind") if isinstance(document, dict) else None
    if not isinstance(kind, str) or kind not in versions:
        raise InputError(f"{source} has kind {reprlib.repr(kind)}, not {' or '.join(map(repr, versions))}")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{source} has no valid format version")
    if version > versions[kind]:
        raise InputError(
            f"{source} has format version {version}, newer than {versions[kind]}; upgrade gateclock"
        )


def validated[RecordT: BaseModel](record: type[RecordT], document: object, source: object) -> RecordT:
    """`document` as a pydantic record, or its first fault in one line."""
    try:
        return record.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(": ".join(filter(None, [str(source), where, first["msg"]]))) from None


def format_of(record: type[BaseModel]) -> dict[str, int]:
    """The kind and the newest version of a pydantic record, which are the defaults of those fields."""
    return {record.model_fields["kind"].default: record.model_fields["version"].default}


def read_record[RecordT: BaseModel](path: Path, record: type[RecordT]) -> RecordT:
    """A JSON file as the pydantic `record`."""
    return validated(record, read_json(path, format_of(record)), path)


@contextmanager
def writing(path: Path, *, replace: bool) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block has written all of it.

    Reports are derived, and pass `replace=True`. Results pass False, and are never overwritten.
    """
    with _scratch_for(path) as scratch:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if replace:
            scratch.replace(path)
        else:
            _publish_once(scratch, path)


def output_path(folder: Path | str | None, name: str, mark: bytes | None = None) -> Path | None:
    """Where a verb will write, if anywhere. The place is tried now, so that no work is lost to it later.

    `mark` is a pattern for the start of gateclock's own file of this name. A file without it is refused.
    """
    if folder is None:
        return None
    with _scratch_for(path := Path(folder, name)):
        if mark and os.path.lexists(path) and not (path.is_file() and re.match(mark, _head(path), re.DOTALL)):
            raise InputError(
                f"{path} was not written by this release of gateclock; move it, or choose another folder"
            )
    return path


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1000)


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    try:
        with suppress(FileExistsError):  # a file is in the way, which the next call says more plainly
            path.parent.mkdir(parents=True, exist_ok=True)
        # In a folder of its own, so that what a kill leaves is not found beside the whole files.
        with TemporaryDirectory(prefix=".partial-", dir=path.parent, ignore_cleanup_errors=True) as folder:
            yield Path(folder, path.name)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def _publish_once(scratch: Path, path: Path) -> None:
    try:
        os.link(scratch, path)  # fails if the name is taken, so of two writers only one can win
    except OSError:
        if os.path.lexists(path):
            raise InputError(f"{path} exists already, and results are never overwritten") from None
        scratch.rename(path)  # this file system has no hard links


def write_text(path: Path, text: str, *, replace: bool) -> None:
    with writing(path, replace=replace) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, document: object, *, replace: bool) -> None:
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n", replace=replace)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only command that writes to the folder. The system frees the lock if the command is killed."""
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another gateclock command is working in {folder}; let it finish") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
