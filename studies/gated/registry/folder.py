"""A registry's folder: its files, and the hashes that show any change to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gateclock.studies.gated.registry.records import Hashes, Predictions, Record, Seal
from gateclock.support.errors import InputError
from gateclock.support.files import format_of, read_json, validated, write_json
from gateclock.support.hashing import json_sha256

SEAL, PREDICTIONS, OBSERVATIONS = "seal.json", "predictions.json", "observations.json"
VERDICT, PAGE, CHECKPOINTS = "verdict.json", "verdict.html", ".checkpoints"
NAMES = SEAL, PREDICTIONS, OBSERVATIONS, VERDICT, PAGE, CHECKPOINTS


@dataclass(frozen=True)
class Stamped[RecordT: BaseModel]:
    """A file that carries the hashes of its own parts. `digest` is the hash of those, as they are now.

    `stated_digest` is the one that the file gives, which an edit of its parts leaves as it was.
    """

    record: RecordT
    digest: str
    stated_digest: str
    changed: list[str]


def part_hashes(document: Mapping[str, Any]) -> Hashes:
    """A hash for each entry of each table, such as `thresholds.window`, and for each other top-level value.

    They are taken of the JSON as stored, so no later change to a record's class can move them.
    """
    hashes = {}
    for key, value in document.items():
        entries = {f"{key}.{name}": entry for name, entry in value.items()} if isinstance(value, dict) else {}
        for name, part in (entries or {key: value}).items():
            try:
                hashes[name] = json_sha256(part)
            except ValueError, RecursionError:
                hashes[name] = "not canonical JSON"
    return hashes


def differing(one: Mapping[str, object], other: Mapping[str, object]) -> list[str]:
    return [name for name in {**one, **other} if one.get(name) != other.get(name)]


def write_stamped(path: Path, record: Record) -> str:
    """Store a result with its hashes, and return its digest."""
    content = record.model_dump(mode="json")
    hashes = part_hashes(content)
    write_json(path, content | {"sha256": hashes, "digest": json_sha256(hashes)}, replace=False)
    return json_sha256(hashes)


def read_seal(folder: Path) -> Stamped[Seal]:
    if not present(folder, SEAL):
        raise InputError(f"{folder} has no {SEAL}; make one with: gateclock registry seal DIR")
    return read_stamped(folder / SEAL, Seal)


def changed_predictions(folder: Path, seal: Seal) -> list[str]:
    """The predictions that no longer have their sealed hashes. Their values go nowhere."""
    return differing(seal.predictions, part_hashes(read_json(folder / PREDICTIONS, format_of(Predictions))))


def present(folder: Path, name: str) -> bool:
    try:
        return (folder / name).exists()
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None


def read_stamped[RecordT: BaseModel](path: Path, record: type[RecordT]) -> Stamped[RecordT]:
    content = read_json(path, format_of(record))
    stored, stored_digest = content.pop("sha256", None), content.pop("digest", None)
    checked, hashes = validated(record, content, path), part_hashes(content)
    digest = json_sha256({name.encode(errors="replace").decode(): part for name, part in hashes.items()})
    changed = differing(stored, hashes) if isinstance(stored, dict) else ["sha256"]
    return Stamped(
        checked, digest, str(stored_digest), changed or ([] if digest == stored_digest else ["digest"])
    )
