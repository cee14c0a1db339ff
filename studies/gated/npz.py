"""A task from a user's .npz. Sizes and types are judged from the headers, and nothing is unpickled."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from gateclock.models.gated.problem import require_product, require_size
from gateclock.models.gated.tasks import Task
from gateclock.support import limits
from gateclock.support.arrays import Array, finite_array
from gateclock.support.errors import InputError, blaming
from gateclock.support.files import reading

Shape = tuple[int, ...]

_TARGETS = {"y_train": "phi_train", "y_heldout": "phi_heldout"}
_NAMES = *_TARGETS.values(), "theta", *_TARGETS
_HEADER_BYTES = 2**14  # NumPy itself reads no header above 10,000 bytes


def read_task(path: Path) -> Task:
    with _opened(path) as archive:
        shapes, arrays = _shapes(archive), {}
        for name, member in _members(archive).items():
            with archive.open(member) as file:
                stored = npy.read_array(file, allow_pickle=False)
            arrays[name] = finite_array(name, stored.reshape(shapes[name]), shapes[name])
        return _task(arrays)


def read_shapes(path: Path) -> dict[str, Shape]:
    """The shape of each array of a task, from the headers alone."""
    with _opened(path) as archive:
        return _shapes(archive)


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    with reading(path) as file:
        try:
            with blaming(path), ZipFile(file) as archive:
                yield archive
        except InputError, MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy have many ways to say that bytes are damaged
            cause = str(error).partition("\n")[0] or "it ends early"
            raise InputError(f"{path} is not a whole .npz, as numpy.savez writes: {cause}") from None


def _shapes(archive: ZipFile) -> dict[str, Shape]:
    unpacked = sum(member.file_size for member in archive.infolist())
    limits.within("its unpacked size in bytes", unpacked, limits.MAX_FILE_BYTES)
    return _fitted({name: _shape(archive, name, member) for name, member in _members(archive).items()})


def _members(archive: ZipFile) -> dict[str, ZipInfo]:
    """The arrays that make a task, by lower-case name. Any others are never opened."""
    members = {}
    for member in archive.infolist():
        name = member.filename.lower().removesuffix(".npy")
        if name in members:
            raise InputError(f"it holds {name} twice")
        if name in _NAMES:
            members[name] = member
    needed = [*_TARGETS.values(), *([] if "theta" in members else _TARGETS)]
    if missing := [name for name in needed if name not in members]:
        held = ", ".join(name.removesuffix(".npy")[:40] for name in archive.namelist()[:12]) or "nothing"
        raise InputError(
            f"it has no {missing[0]}; a task is phi_train, phi_heldout and either theta or both y_train and "
            f"y_heldout, and it holds {held}"
        )
    return members


def _shape(archive: ZipFile, name: str, member: ZipInfo) -> Shape:
    # Only these two does zipfile unpack a bounded piece at a time.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InputError(f"{name} is not compressed as numpy.savez_compressed would")
    with archive.open(member) as file:
        header = io.BytesIO(file.read(_HEADER_BYTES))
    major, _ = npy.read_magic(header)
    shape, _, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(header)
    if dtype.hasobject:
        raise InputError(f"{name} holds Python objects, which are never unpickled; save an array of numbers")
    if dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {dtype.name}")
    if name in _TARGETS.values():
        if len(shape) != 2:
            raise InputError(f"{name} has shape {shape}, not (examples, rules)")
        require_size(name, *shape)
    if header.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
        raise InputError(f"{name} is damaged: its bytes do not fill its shape {shape}")
    return shape


def _fitted(shapes: dict[str, Shape]) -> dict[str, Shape]:
    """The shapes with each one-row or one-column vector made flat, if they all fit together."""
    train, heldout = shapes["phi_train"], shapes["phi_heldout"]
    if train[1] != heldout[1]:
        raise InputError(
            f"phi_train is {train} and phi_heldout {heldout}; both need one column for each rule"
        )
    fitted = dict(shapes)
    for name, phi, axis in (("theta", "phi_train", 1), *((y, phi, 0) for y, phi in _TARGETS.items())):
        length = shapes[phi][axis]
        if name in shapes:
            if (shapes[name] or (1,)) not in ((length,), (length, 1), (1, length)):
                raise InputError(
                    f"{name} has shape {shapes[name]}, but {phi} {shapes[phi]} needs ({length},)"
                )
            fitted[name] = (length,)
    return fitted


def _task(arrays: dict[str, Array]) -> Task:
    if "theta" not in arrays:
        return Task(**arrays, theta=None)
    for target, phi in _TARGETS.items():
        if target in arrays:
            try:
                require_product(arrays[phi], arrays["theta"], arrays[target])
            except InputError:
                raise InputError(
                    f"{target} is not {phi} @ theta in float64; keep either theta or the two targets"
                ) from None
    with np.errstate(over="ignore", invalid="ignore"):  # Problem names a target that overflowed
        return Task.in_span(arrays["phi_train"], arrays["phi_heldout"], arrays["theta"])
