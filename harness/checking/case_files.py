"""Failing cases as plain, versioned data. Reading one constructs a problem, and runs no code."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from gateclock.checking.subject import Call, Subject, Target
from gateclock.files import read_record, write_text
from gateclock.models.errors import InputError, unknown
from gateclock.models.trees import from_plain, to_plain
from gateclock.properties.model import Case, Model, Property
from gateclock.report.records import CallRecord, CaseRecord, Failure

FOLDER = "cases"


def out_folder(out: Path | str | None, engine: object) -> Path | None:
    if out is None:
        return None
    # A function runs in this process, and may change its working folder.
    return Path(out).absolute() if callable(engine) else Path(out)


def case_record(subject: Subject, prop: Property, case: Case, before: Sequence[Call]) -> CaseRecord:
    return CaseRecord(
        model=subject.model.name,
        property=prop.name,
        precision=subject.precision,
        steps=case.steps,
        seed=case.seed,
        problem=to_plain(case.problem),
        before=[CallRecord(problem=to_plain(call.problem), steps=call.steps) for call in before],
    )


def open_case(record: CaseRecord, model: Model, source: object) -> tuple[Property, Case, list[Call]]:
    properties = {prop.name: prop for prop in model.properties}
    try:
        if record.model != model.name:
            raise InputError(f"it is a case of the model {record.model!r}, not of {model.name!r}")
        if record.property not in properties:
            raise unknown("property", record.property, properties)
        *before, (problem, steps) = (
            Call(from_plain(model.problem_type, call.problem, "the problem"), call.steps)
            for call in (*record.before, record)
        )
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return properties[record.property], Case(problem, steps, record.seed), before


def saved_cases(out: Path | None, model: Model) -> list[tuple[Property, Case, list[Call]]]:
    paths = sorted((out / FOLDER).glob("[!.]*.json")) if out else []
    records = {path: read_record(path, CaseRecord) for path in paths}
    return [open_case(record, model, path) for path, record in records.items() if record.model == model.name]


def with_saved_case(failure: Failure, target: Target, out: Path | None) -> Failure:
    """Save the failure's case under a name made from its content, and add the command that replays it."""
    if out is None:
        return failure
    text = failure.case.model_dump_json() + "\n"
    stem = "".join(
        letter if letter.isalnum() else "-" for letter in f"{failure.case.model}-{failure.property}"
    )
    path = out / FOLDER / f"{stem}-{hashlib.sha256(text.encode()).hexdigest()[:12]}.json"
    if not path.exists():
        write_text(path, text, replace=False)
    return failure.model_copy(update={"case_file": str(path), "replay": target.replay_command(path)})
