"""`registry judge`: the sealed rule, applied to the folder's files and to nothing else."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gateclock.studies.gated.registry import folder as stored
from gateclock.studies.gated.registry.page import digests_on_page, write_verdict_page
from gateclock.studies.gated.registry.records import CellFailure, Observations, Predictions, Seal
from gateclock.studies.gated.registry.results import RegistryResult
from gateclock.studies.gated.registry.rules import before_observing, for_success, observed_cell
from gateclock.support.errors import InputError
from gateclock.support.files import read_bytes, read_json, read_record, write_json


def judge(folder: str | Path, *, out: str | Path | None = None) -> RegistryResult:
    """Apply a registry's sealed rule. Nothing is predicted or trained, so any later release agrees.

    Args:
        folder: The folder that `seal` and `observe` wrote.
        out: Where verdict.json and verdict.html go, by default `folder`. They replace only an earlier
            verdict on this same registry.

    Returns:
        The verdict, with each requirement of the rule and each cell.
    """
    folder = Path(folder)
    seal, result, stated = _judged(folder)
    out = folder if out is None else Path(out)
    at_home = os.path.realpath(out) == os.path.realpath(folder)
    if not at_home and stored.present(out, stored.SEAL):
        raise InputError(f"{out} holds another registry; choose another folder with --out")
    for name in stored.VERDICT, stored.PAGE:
        if stored.present(out, name):
            judged = _digests_judged(out / name)
            if not (judged and (at_home or judged <= {*stated, *result.digests.values()})):
                remedy = "move it, or choose another folder with --out"
                raise InputError(f"{out / name} is not this registry's verdict; {remedy}")
    write_verdict_page(out / stored.PAGE, result, seal)
    write_json(out / stored.VERDICT, result.to_json(), replace=True)
    return result


def _digests_judged(path: Path) -> set[str]:
    """The digests of the registry that this file is a verdict on. A file of any other kind has none."""
    if path.name == stored.PAGE:
        return digests_on_page(read_bytes(path).decode(errors="replace"))
    with suppress(InputError):
        digests = read_json(path, {"registry-result": 1}).get("digests")
        if isinstance(digests, dict):
            return set(map(str, digests.values()))
    return set()


def _judged(folder: Path) -> tuple[Seal, RegistryResult, list[str]]:
    """The seal, the verdict, and the digests that the files state."""
    stamp = stored.read_seal(folder)
    seal, digests, stated = stamp.record, {"seal": stamp.digest}, [stamp.stated_digest]
    changes = {stored.SEAL: stamp.changed, stored.PREDICTIONS: stored.changed_predictions(folder, seal)}
    observations: Observations | None = None
    if stored.present(folder, stored.OBSERVATIONS):
        seen = stored.read_stamped(folder / stored.OBSERVATIONS, Observations)
        observations, digests["observations"] = seen.record, seen.digest
        stated.append(seen.stated_digest)
        foreign = observations.seal != stamp.digest and not stamp.changed
        changes[stored.OBSERVATIONS] = seen.changed + ["the seal that it names"] * foreign
    changed = [f"{part} in {file}" for file, parts in changes.items() for part in parts]

    predictions = read_record(folder / stored.PREDICTIONS, Predictions).cells
    cells, as_sealed = [], []
    for name, sealed in seal.cells.items():
        cell = observed_cell(seal, name, observations.cells.get(name) if observations else None)
        cell = replace(cell, prediction=predictions.get(name))
        as_sealed.append(replace(cell, failure=sealed.failure))
        own_parts = {f"cells.{name}", f"tasks.{sealed.task}"}
        if files := [file for file, parts in changes.items() if own_parts & set(parts)]:
            detail = f"its entry in {' and '.join(files)} does not match its hash"
            cell = replace(cell, failure=CellFailure(cause="hash", detail=detail))
        cells.append(cell)

    requirements = before_observing(as_sealed, seal.rule)
    if observations:
        requirements += for_success(cells, seal.rule)
    elif not changed and all(requirement.holds for requirement in requirements):
        raise InputError(f"{folder} is not observed yet; run or resume: gateclock registry observe DIR")
    result = RegistryResult(
        stage="judge",
        name=seal.name,
        cells=cells,
        requirements=requirements,
        digests=digests,
        changed=changed,
        engine=observations.engine if observations else None,
    )
    return seal, result, stated
