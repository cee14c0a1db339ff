"""What a registry pins outside its folder: our source files, the engine's, and the arrays of each task."""

from importlib import import_module
from pathlib import Path

from gateclock.engines.adapter import Engine
from gateclock.engines.gated import BUILT_IN
from gateclock.models.gated.problem import Problem
from gateclock.studies.gated.registry.records import Hashes
from gateclock.support.hashing import array_sha256, source_sha256
from gateclock.support.loading import user_modules

# The files that decide a prediction or an observation. The rest of the package may change under a seal.
DECIDING = {
    "gateclock.support": ("arrays.py", "jit.py", "lanes.py"),
    "gateclock.models.gated": (
        "endpoint*.py",
        "families.py",
        "populations.py",
        "problem.py",
        "runs.py",
        "tasks.py",
    ),
    "gateclock.engines.gated": ("autograd*.py", "modal.py", "modal_basis.py", "modal_kernel.py"),
    "gateclock.studies.gated": ("chunked_training.py",),
    "gateclock.studies.gated.registry": (
        "batches.py",
        "checkpoints.py",
        "observing.py",
        "outcomes.py",
        "sealing.py",
    ),
}
_DATA = "phi_train", "y_train", "phi_heldout", "y_heldout", "theta"


def source_hashes() -> Hashes:
    return {
        f"{package.replace('.', '/')}/{path.name}": source_sha256(path)
        for package, patterns in DECIDING.items()
        for pattern in patterns
        for path in sorted(Path(import_module(package).__path__[0]).glob(pattern))
    }


def module_hashes(engine: Engine | str) -> Hashes:
    """The user's modules that the engine may have drawn on so far, in this process."""
    return {} if isinstance(engine, str) and engine in BUILT_IN else user_modules()


def array_hashes(problem: Problem) -> Hashes:
    return {name: array_sha256(array) for name in _DATA if (array := getattr(problem, name)) is not None}
