"""An unfinished observation: one file for each chunk trained, bound to the seal and the engine."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from gateclock.files import read_record, write_json, writing
from gateclock.gated.registry.chunks import Chunk
from gateclock.gated.registry.folder import CHECKPOINTS, differing
from gateclock.gated.registry.records import Hashes, Observations
from gateclock.loading import changed_modules
from gateclock.models.errors import InputError
from gateclock.models.gated.problem import State, Trace
from gateclock.models.hashing import array_sha256, json_sha256
from gateclock.models.trees import leaves


class Checkpoints:
    """Only the command that holds the folder's lock writes here; its workers write nothing."""

    def __init__(self, folder: Path, begun: Observations, modules: Hashes) -> None:
        """`begun` names the seal and the engine. Chunks that were trained under others are refused.

        `modules` are the user's modules known so far. More join them with each chunk, since an engine may
        import one only when it runs.
        """
        self.modules = modules
        self._place = folder / CHECKPOINTS
        self._begun = begun.model_dump(mode="json")
        path = self._place / "begun.json"
        if not any(self._place.glob("*.npz")):
            write_json(path, self._begun, replace=True)
        earlier = read_record(path, Observations)
        self._engine = earlier.engine.name
        self._refuse(differing(dict(leaves(earlier.model_dump(mode="json"))), dict(leaves(self._begun))))

    def save(self, chunk: Chunk) -> None:
        self._admit(chunk)
        chunk = replace(chunk, modules=self.modules)
        header = {"arrays": chunk.arrays, "modules": chunk.modules, "sha256": self._sha256(chunk)}
        traces = chunk.traces.values()
        with writing(self._path(chunk.batch, chunk.reached), replace=True) as scratch:
            np.savez(
                scratch,
                header=json.dumps(header),
                risks=[(trace.train_risk, trace.heldout_risk) for trace in traces],
                q=[trace.final.q for trace in traces],
                m=[trace.final.m for trace in traces],
                z=[trace.final.z for trace in traces],
            )

    def load(self, batch: int, reached: int) -> Chunk | None:
        path = self._path(batch, reached)
        if not path.exists():
            return None
        chunk = self._read(path, batch, reached)
        self._admit(chunk)
        return chunk

    def _admit(self, chunk: Chunk) -> None:
        self._refuse([f"the module {name}" for name in changed_modules(self.modules, chunk.modules)])
        self.modules = dict(sorted((self.modules | chunk.modules).items()))

    def _refuse(self, changed: list[str]) -> None:
        if changed:
            began = f"this observation was begun with engine {self._engine!r}"
            remedy = f"restore that, or delete {self._place} to begin again"
            raise InputError(f"{began}, and since then {', '.join(changed)} changed; {remedy}")

    def _read(self, path: Path, batch: int, reached: int) -> Chunk:
        try:
            with np.load(path, allow_pickle=False) as stored:
                header = json.loads(str(stored["header"]))
                rows = zip(
                    header["arrays"], *(stored[part] for part in ("risks", "q", "m", "z")), strict=True
                )
            traces = {
                cell: Trace(train_risk=train, heldout_risk=heldout, final=State(q=q, m=m, z=float(z)))
                for cell, (train, heldout), q, m, z in rows
            }
            chunk = Chunk(batch, reached, traces, header["arrays"], header["modules"])
            if header["sha256"] == self._sha256(chunk):
                return chunk
        except Exception:  # zipfile, NumPy and json each have several ways to say that a file is damaged
            pass
        raise InputError(f"the checkpoint {path} is damaged or was changed; delete it to train on from there")

    def _path(self, batch: int, reached: int) -> Path:
        return self._place / f"batch-{batch}-step-{reached}.npz"

    def _sha256(self, chunk: Chunk) -> str:
        numbers = {name: array_sha256(np.asarray(leaf)) for name, leaf in leaves(chunk.traces)}
        return json_sha256([self._begun, chunk.batch, chunk.reached, chunk.arrays, chunk.modules, numbers])


def discard_checkpoints(folder: Path) -> None:
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
