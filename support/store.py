"""The finished pieces of a long job, a file each, from which it resumes after a kill."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateclock.support.errors import InputError
from gateclock.support.files import read_json, write_json


@dataclass(frozen=True)
class Store:
    """Use it under `files.locked`, and write each piece with `files.writing`. `remedy` ends each refusal."""

    folder: Path
    remedy: str

    def claim(self, name: str, plan: dict[str, Any], **later: Any) -> dict[str, Any]:
        """Record `plan` in the file `name`, or refuse a folder that was begun with another.

        `later` are entries that the job fills in as it goes. Returns what the file holds.
        """
        if not (self.folder / name).exists():
            write_json(self.folder / name, plan | later, replace=False)
        stored = read_json(self.folder / name, {plan["kind"]: plan["version"]})
        self.require_same(name, stored, plan)
        return stored

    def require_same(self, name: str, stored: dict[str, Any], asked: dict[str, Any], at: str = "") -> None:
        """Refuse the file `name` unless its `stored` settings have every value that is `asked` for now."""
        for key, wanted in asked.items():
            if isinstance(found := stored.get(key), dict) and isinstance(wanted, dict):
                self.require_same(name, found, wanted, f"{at}{key} ")
            elif found != wanted:
                values = f"{found!r}, not {wanted!r}"
                change = (
                    f"has {at}{key} = {values}" if len(values) < 80 else f"predates a change to {at}{key}"
                )
                raise InputError(f"{self.folder / name} {change}; {self.remedy}")

    def read[PieceT](self, name: str, parse: Callable[[Path], PieceT]) -> PieceT | None:
        """Return what `parse` makes of the file `name`, or None if that piece is still to be done."""
        path = self.folder / name
        try:
            return parse(path) if path.exists() else None
        except InputError, MemoryError:
            raise
        except Exception as error:  # each library has several ways to say that a file is damaged
            raise InputError(f"{path} is damaged or was changed; delete it to redo its work") from error
