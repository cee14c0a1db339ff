"""From a name (built in, `file.py:name`, `module:name` or an entry point) to its object, and back.

Also the hashes that say which code that object is.
"""

import hashlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from gateclock.support.errors import InputError, unknown
from gateclock.support.hashing import source_sha256

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
# Each module's hash as first seen. Reloading a module gives it a new spec, and so a new hash.
_FIRST_SEEN: dict[str, tuple[ModuleSpec, str | None]] = {}
# The user's modules that were imported because a name led to them.
_IMPORTED_BY_NAME: set[str] = set()


def load_engine(name: str, built_in: Mapping[str, str]) -> Callable[..., Any]:
    engine: Callable[..., Any] = load("engine", name, built_in)
    if not callable(engine):
        raise InputError(f"engine {name!r} is {type(engine).__name__}, not a function")
    return engine


def load(what: str, name: str, built_in: Mapping[str, str]) -> Any:
    """Import the engine or model called `name`. Importing runs the user's code, as it must."""
    target = built_in.get(name, name)
    if ":" not in target:
        if target.endswith(".py"):
            raise InputError(f"name the {what} in that file too, as in {target}:my_{what}")
        installed = {entry.name: entry.value for entry in entry_points(group=f"gateclock.{what}s")}
        if name not in installed:
            raise unknown(what, name, [*built_in, *installed])
        target = installed[name]
    place, _, attribute = target.rpartition(":")
    before = set(sys.modules)
    try:
        module = _import_file(Path(place)) if place.endswith(".py") else _import_module(place)
        # Hashed now, so that a later edit of a file is not taken for the code that runs.
        _IMPORTED_BY_NAME.update(user_modules().keys() - before)
        return reduce(getattr, attribute.split("."), module)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {what} {name!r}: {type(error).__name__}: {error}") from None


def forget_edited() -> None:
    """If a file that a name led to has been edited, let the next `load` read them all afresh.

    A verb calls this as it starts, since a name means the file as it is now, in a notebook too.
    """
    loaded = {name: digest for name, digest in user_modules().items() if name in _IMPORTED_BY_NAME}
    if any(_hash_if_users(name, _FIRST_SEEN[name][0]) != digest for name, digest in loaded.items()):
        for name in loaded:
            del sys.modules[name]
        _IMPORTED_BY_NAME.clear()
        importlib.invalidate_caches()


def _import_module(name: str) -> ModuleType:
    if not name.startswith("gateclock.") and str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))  # as `python -m` would
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    path = path.resolve(strict=True)
    name = path.stem
    # Its own name where that is free, which numba's cache and pickle need to find it again.
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))  # as `python file.py` would
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # so that engines/mine.py finds the project's other packages
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec  # a path that ends in .py always has one
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # From the source: cached bytecode outlives an edit of the same length within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException as error:
        del sys.modules[name]
        if isinstance(error, ImportError) and path.with_name("__init__.py").exists():
            return _import_from_package(path)
        raise
    return module


def _import_from_package(path: Path) -> ModuleType:
    """For a file that imports its own package, and so cannot run alone."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    sys.path.insert(0, str(root))
    return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """The parameters of a user's `function`, whose annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def name_of(engine: object) -> str | None:
    """The ENGINE that loads this very object. A closure, a bound method or a script's function has none."""
    module = sys.modules.get(getattr(engine, "__module__", ""))
    if module is None or module.__name__ == "__main__" or not getattr(module, "__file__", None):
        return None
    return next(
        (f"{module.__file__}:{name}" for name, value in vars(module).items() if value is engine), None
    )


def source_hash(engine: Any) -> str | None:
    """Of the file that defines the engine, or else of its text, as in a notebook."""
    while isinstance(engine, partial):
        engine = engine.func
    engine = inspect.unwrap(engine)
    defined = engine if inspect.isroutine(engine) else type(engine)
    try:
        path = Path(inspect.getsourcefile(defined) or "")
        return (
            source_sha256(path)
            if path.is_file()
            else hashlib.sha256(inspect.getsource(defined).encode()).hexdigest()
        )
    except OSError, TypeError:
        return None


def user_modules() -> dict[str, str]:
    """Fingerprint the user's own code that this process has imported.

    Call it in the process that runs the engine, and after a call, so that it includes the modules which the
    engine imports only when it runs. It leaves out the standard library, installed packages, gateclock and
    the running script; `source_hash` covers an engine that a script defines.

    Returns:
        The SHA-256 of each module's file, by the module's name. It holds no path, so two machines with the
        same files give the same hashes. A module keeps the hash that it had when it was first seen, since
        editing a file does not change the code that a process has loaded.
    """
    hashes = {}
    for name, module in sys.modules.copy().items():
        # Read directly, because asking a lazy module for any attribute imports it.
        spec = isinstance(module, ModuleType) and object.__getattribute__(module, "__dict__").get("__spec__")
        if isinstance(spec, ModuleSpec):
            if name not in _FIRST_SEEN or _FIRST_SEEN[name][0] is not spec:
                _FIRST_SEEN[name] = spec, _hash_if_users(name, spec)
            if digest := _FIRST_SEEN[name][1]:
                hashes[name] = digest
    return dict(sorted(hashes.items()))


def changed_modules(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    """Compare two results of `user_modules`.

    Args:
        one, other: The two fingerprints. Either may hold modules that the other has not imported yet.

    Returns:
        The names of the modules that both hold, with different hashes.
    """
    return [name for name, digest in one.items() if other.get(name, digest) != digest]


def hashes_on_disk(names: Iterable[str], engine: str) -> dict[str, str]:
    """Fingerprint modules as this machine would import them, without importing any.

    Args:
        names: The modules' names.
        engine: The name of the engine that imports them. If that has a file, its folder is searched first.

    Returns:
        As `user_modules` does, for those of them that were found.
    """
    place = engine.rpartition(":")[0]
    roots = [str(Path(place).resolve().parent)] * place.endswith(".py") + [str(Path.cwd()), *sys.path]
    hashes = {}
    for name in names:
        spec, folders = None, roots
        for part in name.split("."):
            spec = PathFinder.find_spec(part, folders)
            folders = [str(Path(folder, part)) for folder in folders]
        if spec and (digest := _hash_if_users(name, spec)):
            hashes[name] = digest
    return hashes


def _hash_if_users(name: str, spec: ModuleSpec) -> str | None:
    if not spec.has_location or name.partition(".")[0] in ("gateclock", "__main__", "__mp_main__"):
        return None
    path = Path(getattr(spec.loader, "archive", None) or str(spec.origin))  # a zip file is hashed whole
    if {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(_STANDARD_LIBRARY):
        return None
    try:
        return source_sha256(path)
    except OSError:
        return None  # its file is gone, as that of generated code often is
