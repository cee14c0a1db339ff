"""The one list of checks. pytest runs its steps as tests; `check` runs them in a loop."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from inspect import unwrap
from pathlib import Path

import numpy as np

from gateclock.checking.attempts import Attempt, Tally
from gateclock.checking.case_files import saved_cases, with_saved_case
from gateclock.checking.case_search import try_drawn, try_each
from gateclock.checking.engine_under_test import AnyModel, Subject, Target, load_model
from gateclock.checking.failure_analysis import after, investigate
from gateclock.checking.isolated_engine import Isolated
from gateclock.checking.pair_options import PairOptions
from gateclock.engines.adapter import Engine, Precision
from gateclock.properties import BUILT_IN_MODELS, DEFAULT_MODEL
from gateclock.properties.findings import NUMERIC, FailureKind
from gateclock.properties.hypothesis_runs import start_hypothesis
from gateclock.properties.model import Model, Property
from gateclock.properties.pre_run_proofs import PreRunProofs
from gateclock.report.records import CheckPlan, EngineRecord, ProofResult, Status, StepOutcome
from gateclock.support.arrays import whole_number
from gateclock.support.errors import InputError
from gateclock.support.loading import source_hash

_LATER_EFFORT = 0.1


@dataclass(frozen=True)
class Step:
    id: str
    run: Callable[[], StepOutcome]
    is_proof: bool


def targets_of(
    engine: Engine | str | None,
    model: AnyModel | None,
    precision: Precision | None = None,
    timeout: float | None = None,
) -> list[Target]:
    """With no engine, the built-in ones: those of one model, or of all."""
    if engine is not None:
        return [Target(engine, model or DEFAULT_MODEL, precision, timeout)]
    if isinstance(model, PairOptions):
        raise InputError("name the candidate to check against the reference")
    models: list[Model | str] = [model] if model else [*BUILT_IN_MODELS]
    targets = [
        Target(name, m, precision, timeout, trusted=True) for m in models for name in load_model(m).checked
    ]
    if not targets:
        raise InputError("this model has no built-in engines; name an ENGINE to check")
    return targets


class Job(ExitStack):
    """Closing it ends its workers."""

    def __init__(
        self, targets: Sequence[Target], *, seed: int, out: Path | None, explain: bool = True
    ) -> None:
        super().__init__()
        self.seed, self.out, self._explain = whole_number("the seed", seed, least=0), out, explain
        self.targets, self._models = targets, [load_model(target.model) for target in targets]
        self._subjects: dict[int, Subject] = {}
        self._failed: set[tuple[int, str]] = set()
        self._proofs = {model.name: model.proofs for model in self._models if model.proofs}
        # The proofs of the clock say nothing of a user's engine, so a user does not wait for them.
        self._proves_clocks = all(target.trusted for target in targets)
        self.steps: list[Step] = []
        for name, proofs in self._proofs.items():
            self._add(f"{name}-identities", partial(self._identities, proofs), is_proof=True)
            for label in proofs.expected:
                self._add(
                    f"{name}-{label.replace(' ', '-')}", partial(self._certify, proofs, label), is_proof=True
                )
        for index, (target, model) in enumerate(zip(targets, self._models, strict=True)):
            for prop in model.properties:
                self._add(f"{model.name}-{target.name}-{prop.name}", partial(self._property, index, prop))
        # A report keeps one outcome for each name, so a second step of a name would hide the first.
        for name, times in Counter(step.id for step in self.steps).most_common(1):
            if times > 1:
                raise InputError(f"two checks are called {name!r}; give each property a name of its own")
        self.plan = CheckPlan(seed=self.seed, steps=[step.id for step in self.steps])

    def load_engines(self, worker: Isolated | None = None) -> None:
        """Load users' engines now, so that a wrong name or a damaged case file is refused before any work."""
        for index, target in enumerate(self.targets):
            saved_cases(self.out, self._models[index])
            if not target.trusted:
                self._subject(index, worker)

    def _add(self, name: str, run: Callable[[str], StepOutcome], *, is_proof: bool = False) -> None:
        self.steps.append(Step(name, partial(run, name), is_proof))

    def _subject(self, index: int, worker: Isolated | None = None) -> Subject:
        if index not in self._subjects:
            self._subjects[index] = self.enter_context(Subject(self.targets[index], worker))
        return self._subjects[index]

    def _identities(self, proofs: PreRunProofs, step: str) -> StepOutcome:
        # The step-size proofs spend their time in a kernel, so they are made beside work in Python. Their own
        # steps then find them done, or meet their errors.
        beside = ThreadPoolExecutor(2)
        try:
            for label in () if self._proves_clocks else proofs.expected:
                beside.submit(proofs.certify, label, False)
            identities, derivation = proofs.identities(), proofs.derivation()
            start_hypothesis()
            beside.shutdown()
        finally:
            beside.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C waits for no queued proof
        proved = bool(identities) and all(identity.proved for identity in identities)
        status: Status = "pass" if proved else "fail"
        return StepOutcome(step=step, status=status, identities=identities, derivation=derivation)

    def _certify(self, proofs: PreRunProofs, label: str, step: str) -> StepOutcome:
        certificate = proofs.certify(label, self._proves_clocks)
        result = ProofResult(label=label, expected=proofs.expected[label], verdict=certificate.verdict)
        status: Status = "pass" if result.verdict == result.expected else "fail"
        return StepOutcome(
            step=step, status=status, proof=result, certificate=certificate, page_rows=certificate.page_rows()
        )

    def _property(self, index: int, prop: Property, step: str) -> StepOutcome:
        subject = self._subject(index)
        tally, proofs = Tally(subject, prop), subject.model.proofs
        if not subject.claims_cover(prop):
            result = tally.result(None, "not claimed")
        elif subject.hung or (proofs and not all(identity.proved for identity in proofs.identities())):
            result = tally.result(None, "not run")
        elif found := self._search(tally):
            failure = investigate(subject, prop, found, effort=self._effort(index, found))
            result = tally.result(with_saved_case(failure, subject.target, self.out))
        else:
            result = tally.result(None)
        return StepOutcome(step=step, status=result.status, result=result, engine=engine_record(subject))

    def _effort(self, index: int, found: Attempt) -> float:
        """A second failure is usually the first one again, so it gets less effort."""
        assert found.fault
        kind = FailureKind.MISMATCH if found.fault.kind in NUMERIC else found.fault.kind
        is_later, is_alike = any(index == one for one, _ in self._failed), (index, kind) in self._failed
        self._failed.add((index, kind))
        if is_alike and self._models[index].narrow:  # its search cannot be cut short
            return 0.0
        return self._explain * (_LATER_EFFORT if is_later else 1.0)

    def _search(self, tally: Tally) -> Attempt | None:
        subject, prop = tally.subject, tally.prop
        for saved in saved_cases(self.out, subject.model, prop):
            tally.add(tried := after(subject, prop, saved.case, saved.before), saved.source)
            if tried.fault:
                return tried
        # Each property has a stream of its own, so that its cases do not depend on which others run.
        random = np.random.default_rng([self.seed, zlib.crc32(prop.name.encode())])
        drawn_seed = int(random.integers(2**63))
        return try_each(tally, prop.planned(random)) or try_drawn(
            tally, prop.cases, prop.examples, drawn_seed
        )


def engine_record(subject: Subject) -> EngineRecord:
    return EngineRecord(
        model=subject.model.name,
        name=subject.target.name,
        precision=subject.coarsest_precision,
        estimated=subject.model.estimated,
        isolated=subject.isolated,
        reference=subject.reference.__name__,
        source_sha256=subject.description.source_sha256,
        reference_sha256=source_hash(unwrap(subject.reference)),
        modules=subject.modules,
        printed=subject.printed,
        not_checked=list(subject.model.not_checked),
    )
