"""Canonical SHA-256 of arrays, plain data and source files."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import rfc8785
from numpy.typing import NDArray


def array_sha256(array: NDArray[Any]) -> str:
    """Of the dtype, the shape and the little-endian bytes, so the sign of zero counts."""
    little = np.asarray(array, dtype=array.dtype.newbyteorder("<"), order="C")
    digest = hashlib.sha256(rfc8785.dumps({"dtype": little.dtype.str, "shape": list(little.shape)}))
    digest.update(little.tobytes())
    return digest.hexdigest()


def json_sha256(document: Any) -> str:
    """Of the RFC 8785 form, which has no NaN, no infinity and no integer past 2**53."""
    return hashlib.sha256(rfc8785.dumps(document)).hexdigest()


def source_sha256(path: Path) -> str:
    """Of the file with LF line ends, so that a checkout on Windows hashes alike."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
