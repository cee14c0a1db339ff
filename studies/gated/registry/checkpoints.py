"""An unfinished observation: one file for each chunk trained, bound to the seal and the engine."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gateclock.models.gated.problem import State, Trace
from gateclock.studies.gated.registry.folder import CHECKPOINTS
from gateclock.studies.gated.registry.records import Hashes, Observations
from gateclock.support.files import writing
from gateclock.support.hashing import array_sha256, json_sha256
from gateclock.support.store import Store
from gateclock.support.trees import leaves


@dataclass(frozen=True)
class Chunk:
    """Each cell's trace of the steps up to `reached`, and the hashes of the arrays and code behind it."""

    batch: int
    reached: int
    traces: dict[str, Trace]
    arrays: dict[str, Hashes]
    modules: Hashes


class Checkpoints:
    """Only the command that holds the folder's lock writes here; its workers write nothing."""

    def __init__(self, folder: Path, begun: Observations, modules: Hashes) -> None:
        """`begun` names the seal and the engine. Chunks that were trained under others are refused.

        `modules` are the user's modules known so far. More join them with each chunk, since an engine may
        import one only when it runs.
        """
        self.modules, self._begun, place = modules, begun.model_dump(mode="json"), folder / CHECKPOINTS
        self._store = Store(place, f"go on with the engine that began this, or delete {place} to begin again")
        if not any(place.glob("*.npz")):
            discard_checkpoints(folder)
        self._store.claim("begun.json", self._begun)

    def save(self, chunk: Chunk) -> None:
        self._admit(self.modules, chunk.modules)
        chunk = replace(chunk, modules=self.modules)
        header = {"arrays": chunk.arrays, "modules": chunk.modules, "sha256": self._sha256(chunk)}
        traces = chunk.traces.values()
        with writing(self._store.folder / _name(chunk.batch, chunk.reached), replace=True) as scratch:
            np.savez(
                scratch,
                header=json.dumps(header),
                risks=[(trace.train_risk, trace.heldout_risk) for trace in traces],
                q=[trace.final.q for trace in traces],
                m=[trace.final.m for trace in traces],
                z=[trace.final.z for trace in traces],
            )

    def load(self, batch: int, reached: int) -> Chunk | None:
        if chunk := self._store.read(_name(batch, reached), lambda path: self._parse(path, batch, reached)):
            self._admit(chunk.modules, self.modules)
        return chunk

    def _admit(self, earlier: Hashes, later: Hashes) -> None:
        self._store.require_same("", later | earlier, later, "the module ")
        self.modules = dict(sorted((earlier | later).items()))

    def _parse(self, path: Path, batch: int, reached: int) -> Chunk:
        with np.load(path, allow_pickle=False) as stored:
            header = json.loads(str(stored["header"]))
            rows = zip(header["arrays"], *(stored[part] for part in ("risks", "q", "m", "z")), strict=True)
        traces = {
            cell: Trace(train_risk=train, heldout_risk=heldout, final=State(q=q, m=m, z=float(z)))
            for cell, (train, heldout), q, m, z in rows
        }
        chunk = Chunk(batch, reached, traces, header["arrays"], header["modules"])
        if header["sha256"] != self._sha256(chunk):
            raise ValueError("it does not have its hash")
        return chunk

    def _sha256(self, chunk: Chunk) -> str:
        numbers = {name: array_sha256(np.asarray(leaf)) for name, leaf in leaves(chunk.traces)}
        return json_sha256([self._begun, chunk.batch, chunk.reached, chunk.arrays, chunk.modules, numbers])


def _name(batch: int, reached: int) -> str:
    return f"batch-{batch}-step-{reached}.npz"


def discard_checkpoints(folder: Path) -> None:
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
