"""The one way in which the package compiles a function with numba."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, overload

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime.nrt import rtsys
from numba.extending import register_jitable


@overload
def kernel[FunctionT: Callable[..., Any]](function: FunctionT, /) -> FunctionT: ...
@overload
def kernel[FunctionT: Callable[..., Any]](**options: Any) -> Callable[[FunctionT], FunctionT]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """`numba.njit`, bare or with options: it releases the GIL, divides as NumPy does, and is cached.

    The cache is dropped when any file that the kernel draws on changes. Where no cache folder can be
    written, each process compiles for itself. NUMBA_DISABLE_JIT does not apply, since Python cannot
    interpret a kernel's vector instructions.
    """
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy"} | options

    def compile_lazily(function: Any) -> Any:
        with _compiler_on():
            dispatcher: Any = numba.njit(**settings)(function)
        dispatcher.compile = _compiler_on()(dispatcher.compile)
        with suppress(RuntimeError):  # no folder is writable
            dispatcher.enable_caching()
            # numba stamps a cache with the kernel's own file alone, and has no public way to add more.
            index = dispatcher._cache._cache_file
            # The version is compared first. The rest of an old index may name classes that no longer exist.
            index._version = (index._version, _stamp(function.__module__))
            dispatcher._cache.load_overload = partial(_load, dispatcher._cache)
        return dispatcher

    return compile_lazily if function is None else compile_lazily(function)


def allow_in_kernels(*functions: Callable[..., Any], **options: Any) -> None:
    """Let kernels call these plain functions, which allocate nothing. Python goes on interpreting them."""
    for function in functions:
        register_jitable(error_model="numpy", _nrt=False, **options)(function)


def _load(stored: Any, signature: Any, context: Any) -> Any:
    """Load a cached kernel. numba's own loader would first import all that compiling needs, SciPy too."""
    rtsys.initialize(context)
    with stored._guard_against_spurious_io_errors():
        return stored._load_overload(signature, context)


@contextmanager
def _compiler_on() -> Iterator[None]:
    """Suspend NUMBA_DISABLE_JIT, which a user sets to debug their own kernels and still holds for those."""
    config: Any = numba.config
    with global_compiler_lock:
        disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
        try:
            yield
        finally:
            config.DISABLE_JIT = disabled


@cache
def _stamp(module: str) -> tuple[tuple[int, int], ...]:
    """The size and time of each file of its own package that `module` imports from, however indirectly."""
    package, found, waiting = module.partition(".")[0], set(), [module]
    while waiting:
        name = waiting.pop()
        if name not in found and name.partition(".")[0] == package and name in sys.modules:
            found.add(name)
            if not hasattr(sys.modules[name], "__path__"):  # a package's names depend on who was imported
                waiting += map(_home, vars(sys.modules[name]).values())
    files = [getattr(sys.modules[name], "__file__", None) for name in sorted(found)]
    return tuple((stat.st_size, stat.st_mtime_ns) for stat in (Path(file).stat() for file in files if file))


def _home(value: object) -> str:
    return value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
