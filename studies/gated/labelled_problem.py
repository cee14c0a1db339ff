"""What a verb is asked about: a run with overrides, or a ready Problem, as one labelled problem."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import Run
from gateclock.studies.gated.run_files import RunSource, load_problem, load_run
from gateclock.support.errors import InputError


class LabelledProblem(NamedTuple):
    label: str
    problem: Problem
    steps: int


def load_labelled(source: RunSource | Problem, overrides: Mapping[str, Any]) -> LabelledProblem:
    if isinstance(source, Problem):
        if others := [key for key in overrides if key != "steps"]:
            raise InputError(f"a Problem takes only steps; change {others[0]} with dataclasses.replace")
        return LabelledProblem("problem", source, load_run(Run(), overrides).steps)
    run = load_run(source, overrides)
    name = "run" if isinstance(source, Run) else str(source)
    changes = [f"{key}={value}" for key, value in overrides.items() if key != "steps"]
    return LabelledProblem(" ".join([name, *changes]), load_problem(run), run.steps)
