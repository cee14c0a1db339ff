"""What a column's name says that it holds."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

# The names of columns that say where a value belongs, best first. W&B's `Step` counts calls to its logger.
_COUNTS = "(?:global|optimi[sz]er|opt)step", "step", "(?:num)?(?:steps|updates?)|iter(?:ations?|s|num)?|itr?"
_OWNERS = "(?:trainer|training|train|val|eval|test|history|metrics|logs?|logged)?"
_KEYS = {
    "step": [f"{_OWNERS}(?:{names})" for names in (*_COUNTS, "t", "epochs?")],
    "run": ["(?:random|model|init|data)?seed|(?:run|trial|experiment|exp)(?:id|uuid|name|idx)?|fold|rep"],
    "split": ["split|phase|mode|stage|set|subset|dataset|partition|type"],
    "metric": ["metric|metricname|tag|key|variable", "name"],
    "value": ["value|metricvalue"],
}
_TRAIN = "training|train|trn"
_HELDOUT = "heldout|holdout|validation|valid|val|testing|test|evaluation|eval|dev"
_LOSS, _ACCURACY = "losses|loss|risks?|cost|r?mse|mae|nll|crossentropy|xent|b?ce", "accurac(?:y|ies)|accs?"
# A name must be made wholly of these words, so `val_error`, `best_val_loss` and `val_loss__MIN` mean nothing.
_WORD = re.compile(
    rf"(?P<train>{_TRAIN})|(?P<other>values?|average|avg|mean|total|full|epoch|step|batch|set|metrics?|logs?"
    rf"|history|charts|nats)|(?P<heldout>{_HELDOUT})|(?P<loss>{_LOSS})|(?P<accuracy>{_ACCURACY})"
)
SIDE_WORD = re.compile(rf"[-_. ]?(?<![a-z])({_TRAIN}|{_HELDOUT})(?![a-z])", re.I)
KIND_WORD = re.compile(rf"[-_. ]?(?<![a-z])({_LOSS}|{_ACCURACY})(?![a-z])", re.I)
SCORE = re.compile(r"(?!.*loss).*(?:accura|accs?(?![a-z])|(?<![a-z])(?:top_?\d|f1|auc|auroc)(?![a-z]))", re.I)
LOGARITHM = re.compile(rf"(?:ln|log\d*)[_ (]+(?:{_TRAIN}|{_HELDOUT})", re.I)


class Meaning(NamedTuple):
    side: str = ""  # train or heldout; nothing if the name is not a usual one
    data: str = ""  # tells `val` from `test`, but not from `validation`
    names_side: bool = False  # a bare `loss` does not
    kind: str = ""  # loss or accuracy; nothing in a bare `train` or `test`


@lru_cache(maxsize=4096)  # every run of a log asks about the same few names
def meaning(name: str) -> Meaning:
    letters = re.sub(r"[\W_]+", "", name.lower())
    found = {str(word.lastgroup): word[0] for word in _WORD.finditer(letters)}
    sides, kinds = found.keys() & {"train", "heldout"}, found.keys() & {"loss", "accuracy"}
    if _WORD.sub("", letters) or len(sides) > 1 or not (len(kinds) == 1 or len(found) == len(sides) == 1):
        return Meaning()
    return Meaning("".join(sides) or "train", found.get("heldout", "train")[:3], bool(sides), "".join(kinds))


def run_and_metric(name: str) -> tuple[str, str]:
    """W&B's export puts the run's name and " - " before each metric."""
    return ("", name) if " - " not in name or meaning(name).side else name.rpartition(" - ")[::2]


def ranked(key: str, names: Iterable[str]) -> dict[str, int]:
    """Those of `names` that are usual for a key column, best first, each with its rank."""
    bare = {name: re.sub(r"[\W_]+", "", run_and_metric(name)[1].lower()) for name in names}
    return {n: rank for rank, usual in enumerate(_KEYS[key]) for n in bare if re.fullmatch(usual, bare[n])}


def is_usual(name: str) -> bool:
    return bool(meaning(run_and_metric(name)[1]).side) or any(ranked(key, [name]) for key in _KEYS)


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:60]) for name in dict.fromkeys(names)]
    return ", ".join(shown[:16]) + (f" and {len(shown) - 16:,} more" if len(shown) > 16 else "") or "none"
