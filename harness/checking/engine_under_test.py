"""The engine under test: what it claims, where it runs, and the calls that it has had."""

import shlex
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any, NamedTuple

from gateclock.checking.isolated_engine import Isolated
from gateclock.checking.pair_options import PairOptions, settings_of
from gateclock.engines.adapter import PRECISIONS, Claims, Engine, Precision
from gateclock.properties import BUILT_IN_MODELS, DEFAULT_MODEL
from gateclock.properties.model import Model, Property
from gateclock.properties.trial import Rounding, Trial
from gateclock.properties.watched_engine import Declined, Watched, address_of, bare
from gateclock.support.arrays import finite_number
from gateclock.support.collector import collector_paused
from gateclock.support.errors import InputError, unknown
from gateclock.support.loading import load, load_engine, name_of, user_modules
from gateclock.support.trees import copied, shapes

AnyModel = Model | PairOptions | str


@dataclass(frozen=True)
class Target:
    """What to check, as the user named it. An engine given by name is isolated, unless it is `trusted`."""

    engine: Engine | str
    model: AnyModel = DEFAULT_MODEL
    precision: Precision | None = None
    timeout: float | None = None
    trusted: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.engine, str) and not callable(self.engine):
            raise InputError(f"an engine is a function or a name, not {type(self.engine).__name__}")
        if self.precision not in (None, *PRECISIONS):
            raise unknown("precision", str(self.precision), PRECISIONS)
        if self.timeout is not None:
            finite_number("the timeout", self.timeout, above=0)

    @property
    def name(self) -> str:
        engine = self.engine
        return engine if isinstance(engine, str) else getattr(engine, "__name__", type(engine).__name__)

    @property
    def address(self) -> str | None:
        """The name that loads the engine, if it has one."""
        return self.engine if isinstance(self.engine, str) else name_of(self.engine)

    @property
    def reference_address(self) -> str | None:
        name = self.model.options["reference"] if isinstance(self.model, PairOptions) else None
        return name if isinstance(name, str) else None

    def replay_command(self, case: Path) -> str:
        """For a shell; or for Python, if no name would load this engine and model."""
        options: dict[str, Any] = {}
        if isinstance(self.model, PairOptions):
            options = self.model.options
        elif self.model not in list(BUILT_IN_MODELS):
            options = {"model": self.model}
        options |= {key: value for key in ("precision", "timeout") if (value := getattr(self, key))}
        typed = {key: _as_typed(key, value) for key, value in options.items()}
        if self.address and all(typed.values()):
            flags = [word for words in typed.values() for word in words]
            return shlex.join(["gateclock", "replay", str(case), self.address, *flags])
        keywords = [f"{key}={repr(value) if typed[key] else key}" for key, value in options.items()]
        engine = repr(self.address) if self.address else "engine"
        return f"gateclock.replay({', '.join([repr(str(case)), engine, *keywords])})"


def _as_typed(key: str, value: Any) -> list[str]:
    """An option as it is typed on the command line, or nothing if it cannot be."""
    if key == "pin":
        return [word for name in value for word in ("--pin", name)]
    if key == "settings":
        typed = [f"{name}={item!r}" for name, item in value.items()]
        return [word for one in typed for word in ("--set", one)] if settings_of(typed) == value else []
    return [f"--{key}", str(value)] if isinstance(value, str | float | int) else []


@collector_paused()
def load_model(model: AnyModel) -> Model:
    if isinstance(model, PairOptions):
        return model.model
    loaded = load("model", model, BUILT_IN_MODELS) if isinstance(model, str) else model
    if not isinstance(loaded, Model):
        raise InputError(f"model {model!r} is {type(loaded).__name__}, not a gateclock.Model")
    return loaded


class EngineCall(NamedTuple):
    problem: Any
    steps: int


class Subject(AbstractContextManager["Subject"]):
    """A `Runner`. Use it in a `with` block, which ends its worker. That may be one started earlier."""

    def __init__(self, target: Target, worker: Isolated | None = None) -> None:
        self.target, self.model = target, load_model(target.model)
        self.isolated = isinstance(target.engine, str) and not target.trusted
        self.hung = False
        self._printed, self.calls = "", 0
        self._modules: dict[str, str] = {}
        self._first: dict[Hashable, EngineCall] = {}
        self._last: dict[Hashable, EngineCall] = {}
        self._engine = self._start(worker)
        self.description = self._engine.description
        self.claims: Claims = self.description.claims
        self.precision: Precision = target.precision or self.claims.precision
        try:
            self._require_known_features()
            self.coarsest_precision = self._coarsest_precision()
            self.reference = _on_copies(self._first_other_reference())
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the worker, if there is one. The next call is the first of a fresh process."""
        if isinstance(self._engine, Isolated):
            self._engine.close()
            self._printed = self.printed

    @property
    def modules(self) -> dict[str, str]:
        """The SHA-256 of each module of the user's that the model or the engine has loaded so far."""
        return dict(sorted((user_modules() | self._modules).items()))

    @property
    def printed(self) -> str:
        return (self._engine.printed if isinstance(self._engine, Isolated) else "") or self._printed

    def claims_cover(self, prop: Property) -> bool:
        claimed = {None, *self.claims.supports, *set(self.model.standard) - self.claims.excludes}
        return prop.needs in claimed or (prop.needs == "batch" and self.description.batches)

    def trial(self, precision: Precision | None = None) -> Trial:
        rounding = Rounding.of(precision or self.precision)
        return Trial(self, self.reference, rounding, self.referee, self.model.estimated)

    @cached_property
    def referee(self) -> Engine | None:
        return _on_copies(self._function(self.model.referee)) if self.model.referee else None

    def run(self, problem: Any, steps: int) -> Any:
        return self._call([problem], steps, batched=False)[0]

    def run_batch(self, problems: Sequence[Any], steps: int) -> list[Any]:
        return self._call(problems, steps, batched=True)

    def influences(self, problem: Any, steps: int) -> list[EngineCall]:
        """The earlier calls most likely to have left something behind that this one would pick up."""
        sized, shaped, any_call = _keys(problem, steps)
        calls = [
            *map(self._first.get, (sized, shaped)),
            *map(self._last.get, (shaped, any_call)),
            self._first.get(any_call),
        ]
        return list({id(call): call for call in calls if call}.values())

    @property
    def last_call(self) -> EngineCall:
        return self._last[""]

    def _call(self, problems: Sequence[Any], steps: int, *, batched: bool) -> list[Any]:
        features = {feature for problem in problems for feature in self.model.features(problem)}
        for feature in sorted(features):
            if feature in self.claims.excludes or feature in set(self.model.optional) - self.claims.supports:
                raise Declined(f"the engine does not claim {feature} problems", declared=True)
        if isinstance(self._engine, Isolated) and self._engine.closed:
            self._engine = self._start()
        try:
            results = self._engine.call(problems, steps, batched)
        except Declined as declined:
            declined.features = frozenset(features.intersection(self.model.standard))
            raise
        self.calls += 1
        # Only what a case file would keep, since the problems of a large model would fill the memory.
        call = EngineCall(self.model.stored(problems[0]), steps)
        for key in _keys(problems[0], steps):
            self._first.setdefault(key, call)
            self._last[key] = call
        return results

    def _start(self, worker: Isolated | None = None) -> Watched | Isolated:
        watch = partial(Watched, read=self.model.read_result, adapt=self.model.adapt)
        if self.isolated:
            engine = self.target.name, dict(self.model.engines), watch
            return (worker or Isolated()).load(engine, self.target.timeout, self._modules)
        return watch(self._function(self.target.engine))

    def _function(self, engine: Engine | str) -> Engine:
        return load_engine(engine, self.model.engines) if isinstance(engine, str) else engine

    def _require_known_features(self) -> None:
        what = f"feature of the {self.model.name} model, declared by {self.target.name}:"
        for names, known in (
            (self.claims.supports, self.model.optional),
            (self.claims.excludes, self.model.standard),
        ):
            for name in sorted(names.difference(known)):
                raise unknown(what, name, known)
        features = ["batch", *self.model.standard, *self.model.optional]
        for prop in self.model.properties:
            if prop.needs and prop.needs not in features:  # no engine could claim it, so it would never run
                raise unknown(f"feature, needed by the property {prop.name!r}:", prop.needs, features)

    def _coarsest_precision(self) -> str:
        """Of what the engine declares and what the model's problems hold."""
        if self.precision not in self.model.precisions:
            known = " and ".join(self.model.precisions)
            raise InputError(
                f"the {self.model.name} model has bounds for {known}, and not for {self.precision}"
            )
        held = self.model.precision() if self.model.precision else self.precision
        order = [*PRECISIONS, held]
        return max(held, self.precision, key=order.index)

    def _first_other_reference(self) -> Engine:
        engine, address = self.target.engine, self.description.address
        for reference in map(self._function, self.model.references):
            same_object = callable(engine) and bare(reference) == bare(engine)
            if not same_object and not (address and address == address_of(reference)):
                return reference
        raise InputError(
            f"the {self.model.name} model has no reference but {self.target.name} itself, "
            "and an engine cannot be checked against itself"
        )


def _on_copies(engine: Engine) -> Engine:
    """A reference may train its problem in place, as torch code does, and the case must not change."""

    @wraps(engine, updated=())
    def run(problem: Any, steps: int) -> Any:
        return engine(copied(problem), steps)

    run.__name__ = getattr(engine, "__name__", "the reference")
    return run


def _keys(problem: Any, steps: int) -> list[Hashable]:
    shape = tuple(shapes(problem).items())
    return [(shape, steps), shape, ""]
