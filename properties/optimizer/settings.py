"""Which settings the two sides share, however each spells them, and the keywords that each is given.

A tuple is taken apart, so that `betas[0]` can match `b1`. A case names its settings as the reference does.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from gateclock.properties.optimizer.run_driver import OptimizerRun
from gateclock.properties.optimizer.signatures import Signature

# These choose how a step is computed, and not what it is. They are never varied.
SWITCHES = frozenset({"fused", "foreach", "capturable", "differentiable"})
# These choose what a step is, so fixing one for the candidate fixes it for the reference too.
_ALGORITHM_FLAGS = frozenset({"amsgrad", "maximize", "nesterov", "centered", "decoupled_weight_decay"})
_NUMBERS = re.compile(r"clip|^max_|^min_|^eps|^lr$|(norm|momentum|decay|threshold)$")
_SPELLINGS = (
    ("lr", "learning_rate"),
    ("betas[0]", "b1", "beta1", "beta_1"),
    ("betas[1]", "b2", "beta2", "beta_2"),
    ("betas[2]", "b3", "beta3", "beta_3"),
    ("eps", "epsilon"),
    ("alpha", "rho", "decay"),
    ("etas[0]", "eta_minus"),
    ("etas[1]", "eta_plus"),
    ("step_sizes[0]", "min_step_size"),
    ("step_sizes[1]", "max_step_size"),
)


def parts_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` with each tuple taken apart."""
    parts: dict[str, Any] = {}
    for name, value in settings.items():
        is_tuple = isinstance(value, tuple | list)
        parts |= {f"{name}[{at}]": part for at, part in enumerate(value)} if is_tuple else {name: value}
    return parts


def keywords_of(parts: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `parts_of`. What `parts` lacks of a tuple comes from the keywords `others`."""
    keywords: dict[str, Any] = {}
    for part, value in parts.items():
        name, _, place = part.partition("[")
        if place:
            known = keywords.get(name, others.get(name))
            entries = dict(enumerate(known if isinstance(known, tuple) else ())) | {int(place[:-1]): value}
            keywords[name] = tuple(entries[at] for at in sorted(entries))
        else:
            keywords[name] = value
    return keywords


def spellings(part: str) -> tuple[str, ...]:
    """The names that `part` goes by, the usual one first."""
    return next((names for names in _SPELLINGS if part in names), (part,))


def is_varied(part: str, default: Any) -> bool:
    """Whether the setting `part` is a number or a flag. With a `default` of None, only its name tells."""
    return bool(_NUMBERS.search(part)) if default is None else isinstance(default, int | float)


def is_for_both(name: str, value: Any) -> bool:
    """Whether a fixed setting goes to the reference too. An unknown flag may choose a kernel, so not."""
    return name in _ALGORITHM_FLAGS or (name not in SWITCHES and type(value) in (int, float))


class SharedSettings:
    """How a `candidate` and a `reference` are given the same settings. `fixed` are the user's."""

    def __init__(self, candidate: Signature, reference: Signature, fixed: Mapping[str, Any]) -> None:
        self.candidate, self.reference = candidate, reference
        self._theirs = theirs = parts_of(reference.defaults)
        # A default of None may stand for a tuple.
        tuples = {
            name: (None,) * len(value)
            for name, value in reference.defaults.items()
            if isinstance(value, tuple) and candidate.defaults.get(name, ()) is None
        }
        self._ours = ours = parts_of(candidate.defaults | tuples)
        # The candidate's name for each setting that both have.
        self._links = {part: link for part in theirs if part not in SWITCHES and (link := self._link(part))}
        self._fixed_ours: dict[str, Any] = {}
        self._fixed_theirs: dict[str, Any] = {}
        self._pinned: set[str] = set()
        for name, value in parts_of(fixed).items():
            part = next((part for part, link in self._links.items() if name in (part, link)), None)
            if part:
                self._pinned.add(part)
                self._fixed_ours[self._links[part]] = value
                self._fixed_theirs |= {part: value} if is_for_both(part, value) else {}
            elif name in theirs and name not in SWITCHES and name.partition("[")[0] not in candidate.names:
                self._fixed_theirs[name] = value
            else:
                self._fixed_ours[name] = value
        # The settings that cases may vary, with the value that both sides get where a case names none.
        self.shared = {
            part: ours[link] if theirs[part] is None and part == link else theirs[part]
            for part, link in self._links.items()
            if part not in self._pinned
        }

    def restricted(self, run: OptimizerRun) -> OptimizerRun:
        """`run` with only the settings that both sides can be given, and that are not at their defaults."""
        settings = {k: v for k, v in run.settings.items() if k in self.shared and v != self.shared[k]}
        groups = tuple({k: v for k, v in group.items() if self._is_grouped(k)} for group in run.groups)
        return replace(run, settings=settings, groups=groups)

    def for_reference(self, run: OptimizerRun) -> OptimizerRun:
        """The restricted `run`, with the keywords that the reference takes."""
        return self._spelt(run, self.reference, {part: part for part in self.shared}, self._fixed_theirs)

    def for_candidate(self, run: OptimizerRun) -> OptimizerRun:
        """The restricted `run`, with the keywords that the candidate takes."""
        return self._spelt(run, self.candidate, self._links, self._fixed_ours)

    def notes(self) -> Iterator[str]:
        """What the report lists as not checked."""
        for part, value in self.shared.items():
            link = self._links[part]
            own = self._ours[link]
            if own not in (value, None) and link.partition("[")[0] not in self.candidate.required:
                yield (
                    f"the candidate's default of {link}, {own!r}, which differs from the reference's, "
                    f"{value!r}; both sides were always given the same value"
                )
        alone = {
            "reference": set(self._theirs) - set(self._links) - set(self._fixed_theirs),
            "candidate": set(self._ours) - set(self._links.values()) - set(self._fixed_ours),
        }
        for side, parts in alone.items():
            if parts := parts - SWITCHES:
                yield f"what only the {side} names, left at its default: {', '.join(sorted(parts))}"
        if still := [part for part in self.shared if not is_varied(part, self._theirs[part])]:
            yield f"other values of {', '.join(still)}, since only numbers and flags are varied"
        if own := sorted(self._pinned - set(self._fixed_theirs)):
            yield f"the reference with {', '.join(own)} set as the candidate's is; it kept its default"

    def ungrouped(self, run: OptimizerRun) -> list[str]:
        """The shared settings that a group of `run` has, and that a side does not keep in its groups."""
        named = {part for group in run.groups for part in group}
        return sorted(part for part in named if part in self.shared and not self._is_grouped(part))

    def _link(self, part: str) -> str | None:
        if part in self._ours:
            return part
        # Outside optax, `decay` may be that of the weights or of the learning rate.
        names = [name for name in spellings(part) if name != "decay" or self.candidate.is_optax]
        return next((name for name in names if name in self._ours and name not in self._theirs), None)

    def _is_grouped(self, part: str) -> bool:
        sides = ((part, self.reference), (self._links.get(part, ""), self.candidate))
        return part in self.shared and all(name.partition("[")[0] in side.grouped for name, side in sides)

    def _spelt(
        self, run: OptimizerRun, side: Signature, names: Mapping[str, str], fixed: Mapping[str, Any]
    ) -> OptimizerRun:
        parts = {names[part]: value for part, value in (self.shared | run.settings).items()}
        needed = {name: side.defaults[name] for name in side.required if name in ("lr", "learning_rate")}
        keywords = needed | keywords_of(parts | dict(fixed), side.defaults)
        groups = [keywords_of({names[k]: v for k, v in group.items()}, keywords) for group in run.groups]
        return replace(run, settings=keywords, groups=tuple(groups))
