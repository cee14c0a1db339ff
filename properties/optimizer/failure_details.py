"""What is said of an optimizer's failure beyond its message: a cause, a picture and a script."""

import inspect
from dataclasses import replace
from importlib.resources import files
from string import Template

from gateclock.properties.findings import Account, FailureKind
from gateclock.properties.model import Inquiry
from gateclock.properties.optimizer import run_driver
from gateclock.properties.optimizer.causes import cause_of
from gateclock.properties.optimizer.comparer import RunComparer, RunDisagreement, wrecked
from gateclock.properties.optimizer.run_driver import OptimizerRun
from gateclock.properties.pair.failure_details import error_map
from gateclock.properties.pair.scripts import literal


def account_of(comparer: RunComparer, inquiry: Inquiry) -> Account:
    fault = inquiry.fault
    if not isinstance(fault, RunDisagreement) or not fault.judgement:
        return Account(script=_script(comparer, inquiry))
    return Account(
        cause=cause_of(fault, inquiry) if inquiry.wants_cause else None,
        picture=error_map(fault.judgement),
        script=_script(comparer, inquiry),
    )


def _script(comparer: RunComparer, inquiry: Inquiry) -> str | None:
    """The failure as a script that holds the driver's own source. Users' values enter through `repr`."""
    fault, terms = inquiry.fault, comparer.last_terms
    if not terms:
        return None
    known = fault if isinstance(fault, RunDisagreement) else None
    steps = fault.step or inquiry.case.steps
    run = known.both.run if known else terms.restricted(inquiry.case.problem)
    run = replace(
        run,
        weights=tuple(replace(weight, gradients=weight.gradients[:steps].clone()) for weight in run.weights),
        watched=(steps,),
    )
    entry, theirs = known and known.entry, terms.for_reference(run)
    is_leak = fault.kind is FailureKind.LEAK
    values = {
        "finding": fault.message,
        "candidate": inquiry.engine_name,
        "reference": inquiry.reference_name,
        "is_optax": terms.candidate.is_optax,
        "steps": steps,
        "entry": known and entry and (known.weight, entry.index, entry.allowed),
        "in_float64": bool(known and known.judgement and known.judgement.is_wide),
        "is_narrowed": fault.kind == FailureKind.STATE_NARROWED,
        "run": _plain(terms.for_candidate(run)),
        "for_reference": {"settings": theirs.settings, "groups": theirs.groups},
        "other_gradients": wrecked(run).weights[0].gradients if is_leak else None,
    }
    template = Template(files(__package__).joinpath("standalone.txt").read_text(encoding="utf-8"))
    driver = inspect.getsource(run_driver).partition("\n")[2].strip()
    return template.substitute({name: literal(value) for name, value in values.items()}, driver=driver)


def _plain(run: OptimizerRun) -> dict[str, object]:
    return vars(run) | {"weights": [vars(weight) for weight in run.weights]}
