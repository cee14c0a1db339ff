"""Failing cases as plain, versioned data. Reading one constructs a problem, and runs no code."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_origin

from gateclock.checking.engine_under_test import EngineCall, Subject, Target
from gateclock.properties.model import Case, Model, Property
from gateclock.report.folders import CASES, case_files
from gateclock.report.records import CallRecord, CaseRecord, Failure
from gateclock.support.encoding import decode, encode
from gateclock.support.errors import InputError, blaming, unknown
from gateclock.support.files import read_record, write_text
from gateclock.support.trees import from_plain


class SavedCase(NamedTuple):
    prop: Property
    case: Case
    before: list[EngineCall]
    source: Path | str


def out_folder(out: Path | str | None, engine: object) -> Path | None:
    if out is None:
        return None
    # A function runs in this process, and may change its working folder.
    return Path(out).absolute() if callable(engine) else Path(out)


def case_record(subject: Subject, prop: Property, case: Case, before: Sequence[EngineCall]) -> CaseRecord:
    return CaseRecord(
        model=subject.model.name,
        property=prop.name,
        precision=subject.precision,
        steps=case.steps,
        seed=case.seed,
        scope=subject.model.scope(),
        problem=encode(subject.model.stored(case.problem)),
        before=[
            CallRecord(problem=encode(subject.model.stored(call.problem)), steps=call.steps)
            for call in before
        ],
    )


def open_case(record: CaseRecord, model: Model, source: Path | str) -> SavedCase:
    properties = {prop.name: prop for prop in model.properties}
    with blaming(source):
        if record.model != model.name:
            raise InputError(f"it is a case of the model {record.model!r}, not of {model.name!r}")
        if record.property not in properties:
            raise unknown("property", record.property, properties)
        *before, (problem, steps) = (
            EngineCall(_problem(call.problem, record.version, model), call.steps)
            for call in (*record.before, record)
        )
    return SavedCase(properties[record.property], Case(problem, steps, record.seed), before, source)


def _problem(plain: Any, version: int, model: Model) -> Any:
    if version == 1:
        return from_plain(model.problem_type, plain, "the problem")
    problem = decode(plain, [model.problem_type, *model.classes], "the problem")
    if not isinstance(problem, get_origin(model.problem_type) or model.problem_type):
        raise InputError(
            f"the problem is a {type(problem).__name__}, not the model's {model.problem_type.__name__}"
        )
    return problem


def saved_cases(out: Path | None, model: Model, prop: Property | None = None) -> list[SavedCase]:
    """The failures of `model` that are saved in the folder `out`: all of them, or those of `prop`."""
    records = {path: read_record(path, CaseRecord) for path in case_files(out)}
    return [
        open_case(record, model, path)
        for path, record in records.items()
        if (record.model, record.scope) == (model.name, model.scope())
        and (prop is None or record.property == prop.name)
    ]


def with_saved_case(failure: Failure, target: Target, out: Path | None) -> Failure:
    """Save the failure's case under a name made from its content, and add the command that replays it."""
    if out is None:
        return failure
    stem = "".join(
        letter if letter.isalnum() else "-" for letter in f"{failure.case.model}-{failure.property}"
    )

    def save(text: str, suffix: str) -> Path:
        # A name of its own for each text, since the user may have edited an earlier script.
        path = out / CASES / f"{stem}-{hashlib.sha256(text.encode()).hexdigest()[:12]}{suffix}"
        if not path.exists():
            write_text(path, text, replace=False)
        return path

    case = save(failure.case.model_dump_json() + "\n", ".json")
    script = {"script_file": str(save(failure.script, ".py"))} if failure.script else {}
    return failure.model_copy(update={"case_file": str(case), "replay": target.replay_command(case)} | script)
