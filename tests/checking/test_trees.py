"""Any nest of tensors and arrays keeps its types, layouts and bits when it is copied, sent or saved."""

import json
import pickle
from dataclasses import dataclass, replace
from enum import Enum
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
import torch

from gateclock import InputError
from gateclock.checking.worker_messages import packed
from gateclock.report.records import CallRecord
from gateclock.support.encoding import decode, encode
from gateclock.support.trees import branches_of, copied, first_difference


@dataclass(frozen=True)
class Holder:
    value: Any


class Pair(NamedTuple):
    left: Any
    right: Any


class Mode(Enum):
    MEAN = "mean"


def grid(dtype):
    return (torch.arange(120) / 8 - 3).reshape(10, 12).to(dtype)


DTYPES = [
    "float64",
    "float32",
    "bfloat16",
    "float16",
    "float8_e4m3fn",
    "complex64",
    "complex128",
    "bool",
    "uint8",
    "int8",
    "int64",
]
LAYOUTS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[2:7, 1::3],
    lambda x: x[9],
    lambda x: x[3, 4],
    lambda x: x[:0],
]
ODD = [float("nan"), -float("nan"), -0.0, float("inf"), 5e-324]
NESTS = {
    "tensors": [layout(grid(getattr(torch, name))) for name in DTYPES for layout in LAYOUTS],
    "small tensors": [grid(getattr(torch, name))[4, :5].clone() for name in DTYPES],
    "expanded": [torch.arange(3.0).expand(4, 3), np.broadcast_to(np.arange(3.0), (4, 3))],
    "odd numbers": [ODD, torch.tensor(ODD), torch.tensor([-0.0]), np.array(ODD), np.array([-0.0], "f2")],
    "gradients": [torch.ones(2, requires_grad=True), torch.nn.Parameter(grid(torch.bfloat16))],
    "arrays": [
        layout(np.linspace(0, 9, 120).reshape(10, 12).astype(name))
        for name in ("f8", "f4", ">f4", "c8", "?", "i2", "u8", "U3", jnp.bfloat16)
        for layout in [*LAYOUTS, lambda x: x[::-1, ::-2], lambda x: np.array(x[0, 1])]
    ],
    "jax": [jnp.ones(3, "float32"), jnp.ones(3, "bfloat16")],
    "plain": [None, True, 2**70, 0.1, 1 - 2j, "é", b"\0", Fraction(1, 3), Mode.MEAN, torch.bfloat16],
    "containers": [(), [], {}, {1: 2, "1": 3, (0, None): 4}, {"$": "tuple"}, Pair((1,), [Holder({"a": 1})])],
}
ROUTES = {
    "copied": copied,
    "sent": lambda tree: pickle.loads(packed(tree)),
    "saved": lambda tree: decode(
        json.loads(CallRecord(problem=encode(tree), steps=0).model_dump_json())["problem"],
        [Holder, Pair, Mode],
        "it",
    ),
}


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if (branches := branches_of(ours)) is not None:
        assert list(branches) == list(branches_of(theirs))
        for name, branch in branches.items():
            assert_alike(branch, branches_of(theirs)[name])
    elif isinstance(ours, torch.Tensor):
        for ask in (
            lambda x: (x.dtype, x.shape, x.requires_grad),
            torch.Tensor.stride,
            torch.Tensor.storage_offset,
        ):
            assert ask(ours) == ask(theirs)
        assert ours.untyped_storage().tolist() == theirs.untyped_storage().tolist()
        assert ours.untyped_storage().data_ptr() != theirs.untyped_storage().data_ptr()
        assert not ours.is_shared() and not theirs.is_shared()
    elif isinstance(ours, np.ndarray):
        assert (ours.dtype, ours.shape, ours.tobytes()) == (theirs.dtype, theirs.shape, theirs.tobytes())
        assert ours.size < 2 or ours.strides == theirs.strides
        assert not np.shares_memory(ours, theirs)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", NESTS)
def test_a_nest_arrives_whole(name, route):
    tree = Holder(NESTS[name])
    arrived = ROUTES[route](tree)
    assert_alike(tree, arrived)
    assert first_difference(tree, arrived) is None


@pytest.mark.parametrize("route", ROUTES)
def test_tied_tensors_stay_tied_and_keep_their_gradients(route):
    weight, flat = torch.ones(3, requires_grad=True), torch.zeros(6)
    weight.grad = torch.full((3,), 2.0)
    first, again, head, tail, doubled = ROUTES[route]([weight, weight, flat[:4], flat[3:], 2 * weight])
    head[3] = 7
    assert first is again and first.grad.tolist() == [2, 2, 2]
    assert (tail[0], flat[3]) == (7, 0)
    assert doubled.is_leaf and doubled.requires_grad


@pytest.mark.parametrize("make", [torch.zeros, np.zeros])
def test_one_bit_in_the_middle_of_a_large_array_is_a_difference(make):
    one, other = make(100_000), make(100_000)
    other[50_000] = -0.0
    assert first_difference({"x": [one]}, {"x": [other]}) == "x.0"
    assert first_difference({1: one, "1": one}, {1: other, "1": one}) == "1"


def test_a_copy_shares_nothing_with_the_original_and_keeps_what_it_shared_within():
    array = np.ones(3)
    plain, extended = Holder(array), Holder(array)
    vars(extended)["kept"] = [array]
    one, other = copied([plain, extended])
    assert one.value is other.value is other.kept[0]
    assert not np.shares_memory(one.value, array)


def test_a_part_that_only_one_side_has_is_a_difference():
    short, long = {"a": {"b": 1}}, {"a": {"b": 1, "c": 2}}
    assert first_difference(short, long, "x") == first_difference(long, short, "x") == "x.a.c"


def test_the_stored_nest_still_opens():
    stored = json.loads((Path(__file__).parents[1] / "formats/case-2-nest.json").read_text())
    expected = Holder(
        [
            grid(torch.bfloat16)[2:7, 1::3],
            torch.tensor(ODD),
            NESTS["expanded"],
            NESTS["plain"],
            NESTS["containers"],
        ]
    )
    assert_alike(decode(stored["problem"], [Holder, Pair, Mode], "it"), expected)


def test_a_class_that_was_not_offered_is_never_constructed():
    arrived = decode(encode([Holder(1), Pair(2, 3)]), [], "it")
    assert type(arrived[0]) is not Holder and replace(arrived[0], value=5).value == 5
    assert pickle.loads(packed(arrived))[1].right == 3
    named = decode({"$": "dataclass", "$name": "pathlib.Path", "x": 1}, [], "it")
    assert vars(named) == {"x": 1}


@pytest.mark.parametrize(
    ("leaf", "damage"),
    [
        (grid(torch.float32), {"shape": [11, 12]}),
        (grid(torch.float32), {"dtype": "load"}),
        (grid(torch.float32), {"bytes": "?"}),
        (grid(torch.float32), {"device": "nowhere"}),
        (np.ones(99), {"strides": [16]}),
        (np.ones(99), {"dtype": "O"}),
        (Holder(1), {"a b": 1}),
        ((), {"$": "set"}),
    ],
)
def test_a_damaged_encoding_is_refused_in_one_line(leaf, damage):
    with pytest.raises(InputError, match=r"\Ait cannot be rebuilt: .*\Z"):
        decode(encode(leaf) | damage, [], "it")


def test_what_cannot_be_saved_is_named():
    with pytest.raises(InputError, match=r"problem\.value is a Linear"):
        encode(Holder(torch.nn.Linear(1, 1)))


def test_arrays_alone_never_import_torch(python):
    script = """
import sys, numpy
from gateclock.checking import worker, worker_messages
from gateclock.support import encoding, trees
tree = {"x": numpy.ones((3, 2)).T}
worker_messages.packed(tree)
assert trees.first_difference(trees.copied(tree), encoding.decode(encoding.encode(tree), [], "it")) is None
assert "torch" not in sys.modules
"""
    assert python("-c", script).code == 0
