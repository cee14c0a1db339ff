"""What a column's name says that it holds."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from gateclock.models.errors import InputError

Role = Literal["step", "train", "heldout"]
ROLES: dict[Role, str] = {"step": "step", "train": "train loss", "heldout": "held-out loss"}

# Best first. W&B's own `Step` counts calls to its logger, so a trainer's global step comes before it.
_STEPS = [
    re.compile(rf"(?:trainer|training|train|history|metrics|logs?)?(?:{names})")
    for names in (
        r"(?:global|optimizer|optimiser|opt)step",
        r"step",
        r"steps|numsteps|iterations?|iters?|iternum|itr|it|updates?|numupdates",
        r"t",
        r"epochs?",
    )
]
_PLAIN_STEP = 1
# A name is taken for a loss only if it is made wholly of these words, so `train_acc`, `val_error`,
# `best_val_loss` and W&B's `val_loss__MIN` are not.
_WORD = re.compile(
    r"(?P<train>training|train|trn)"
    r"|(?P<other>values?|average|avg|mean|total|full|epoch|step|batch|set|metrics?|logs?|history|charts|nats)"
    r"|(?P<heldout>heldout|holdout|validation|valid|val|testing|test|evaluation|eval|dev)"
    r"|(?P<loss>losses|loss|risks?|cost|rmse|mse|mae|nll|crossentropy|xent|bce|ce)"
)
_SCORE = re.compile(r"accura|acc(?![a-z])|accs|(?<![a-z])(?:top_?\d|f1|auc|auroc)(?![a-z])", re.IGNORECASE)
NAMED_LOSS, BARE_LOSS, BARE_SIDE = range(3)  # as in `train_loss`, `loss` and `train`


@lru_cache(maxsize=1024)
def meaning(name: str) -> tuple[Role, int] | None:
    """The role that a column's name suggests, and its rank among the names of that role: 0 is the best."""
    # W&B's export puts the run's name and " - " before each metric.
    return _meaning(name) or _meaning(name.rpartition(" - ")[2])


def is_epoch(name: str) -> bool:
    return meaning(name) == ("step", len(_STEPS) - 1)


def best(role: Role, names: Sequence[str]) -> list[str]:
    """The names that suggest `role` the most strongly."""
    ranks = [(found[1], name) for name in names if (found := meaning(name)) and found[0] == role]
    top = min(ranks, default=(0, ""))[0]
    return [name for rank, name in ranks if rank == top]


def rival_steps(step: str, names: Sequence[str]) -> list[str]:
    """The names that have as good a claim as `step`, if it is the name that W&B gives its own counter."""
    is_plain = meaning(step) == ("step", _PLAIN_STEP)
    return [name for name in names if is_plain and meaning(name) == ("step", _PLAIN_STEP + 1)]


def find(role: Role, wanted: str, names: Sequence[str]) -> str:
    """The column that the user named for `role`, in whatever letter case."""
    alike = [wanted] if wanted in names else [n for n in names if n.lower() == wanted.strip().lower()]
    if len(alike) != 1:
        raise InputError(f"no one column is named {wanted!r}; the columns are {listed(names)}")
    if role != "step" and _SCORE.search(alike[0].rpartition(" - ")[2]) and "loss" not in alike[0].lower():
        raise InputError(
            f"{alike[0]!r} is a score, not a loss; the endpoint is defined on losses, which fall"
        )
    return alike[0]


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:16])
    return shown + (f" and {len(names) - 16:,} more" if len(names) > 16 else "") or "none"


def _meaning(name: str) -> tuple[Role, int] | None:
    letters = re.sub(r"[\W_]+", "", name.lower())
    for rank, pattern in enumerate(_STEPS):
        if pattern.fullmatch(letters):
            return "step", rank
    words = list(_WORD.finditer(letters))
    if sum(len(word[0]) for word in words) != len(letters):
        return None
    kinds = {word.lastgroup for word in words}
    if {"train", "heldout"} <= kinds:
        return None
    side: Role = "heldout" if "heldout" in kinds else "train"
    if "loss" in kinds:
        return side, NAMED_LOSS if side in kinds else BARE_LOSS
    return (side, BARE_SIDE) if kinds == {side} else None
