"""The cache of compiled kernels."""

import os
import pickle

import numba
import pytest

pytestmark = pytest.mark.slow

USER = """
from gateclock.support.jit import kernel
from toy.helper import helper

@kernel
def outer():
    return helper()
"""
HELPER = "from gateclock.support.jit import kernel\n\n@kernel\ndef helper():\n    return {}\n"
CALL = "from toy.user import outer; print(outer(), sum(outer.stats.cache_hits.values()))"


def write_package(folder, answer):
    (folder / "toy").mkdir(exist_ok=True)
    for name, text in {"__init__": "", "user": USER}.items():
        if not (folder / f"toy/{name}.py").exists():
            (folder / f"toy/{name}.py").write_text(text)
    (folder / "toy/helper.py").write_text(HELPER.format(answer))


def test_the_cache_is_used_until_a_helper_in_another_file_changes(tmp_path, python):
    write_package(tmp_path, 1)
    assert [python("-c", CALL).out for _ in range(2)] == ["1 0\n", "1 1\n"]
    write_package(tmp_path, 22)
    assert python("-c", CALL).out == "22 0\n"


def test_a_cached_kernel_loads_without_what_only_compiling_needs(tmp_path, python):
    write_package(tmp_path, 1)
    call = CALL + "; import sys; print('numba.np.linalg' in sys.modules)"
    assert [python("-c", call).out for _ in range(2)] == ["1 0\nTrue\n", "1 1\nFalse\n"]


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path, python):
    write_package(tmp_path, 1)
    blocked = tmp_path / "toy/__pycache__"
    blocked.touch()  # a file where each folder would go stops root too
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert python("-c", CALL, env=os.environ | places).out == "1 0\n"
    assert not list(tmp_path.rglob("*.nbi"))


def test_switching_numba_off_reaches_the_users_code_and_not_ours(tmp_path, python):
    (tmp_path / "lanewise.py").write_text(
        "import numba, numpy as np\n"
        "from gateclock.support import jit, lanes\n"
        "def twice(x): return 2 * x\n"
        "jit.allow_in_kernels(twice)\n"
        "@jit.kernel\n"
        "def inner(x): return lanes.lane(lanes.full(twice(x), (0.0, 0.0)), 1)\n"
        "@jit.kernel\n"
        "def outer(): return inner(np.ones(3).sum())\n"
        "print(outer(), numba.njit(twice) is twice)\n"
    )
    assert python("lanewise.py", env=os.environ | {"NUMBA_DISABLE_JIT": "1"}).out == "6.0 True\n"


def test_the_index_of_an_earlier_release_is_never_unpickled(tmp_path, python):
    write_package(tmp_path, 1)
    python("-c", CALL)
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(pickle.dumps(numba.__version__) + b"ca_module_that_has_moved\nName\n.")
    assert python("-c", CALL).out == "1 0\n"
