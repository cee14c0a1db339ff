"""The source keeps the names that users were promised, and the layout that the architecture page shows."""

import ast
import inspect
import pkgutil
import re
from collections import Counter
from pathlib import Path

import pytest

import gateclock

ROOT = Path(__file__).parents[2]
FOLDERS = "harness", "studies", "properties", "certificates", "engines", "models", "support"
RELEASED = [
    "certificates.gated.clock.proving:prove_clock",
    "certificates.gated.clock.proving:recheck_clock",
    "engines.gated.modal:modal",
    "engines.quasiregular.backprop:backprop",
    "gated.reproduction.reproducing:reproduce",
    "models.gated.endpoint:Thresholds",
    "models.gated.endpoint:endpoint",
    "models.gated.endpoint:endpoint_of",
    "models.gated.runs:NAMED",
    "models.gated.tasks:scalar",
    "quasiregular:Experiment",
    "quasiregular:depth",
    "quasiregular.reproducing:reproduce",
]


@pytest.mark.parametrize("name", RELEASED)
def test_a_module_path_of_the_first_manual_still_imports(name):
    assert pkgutil.resolve_name(f"gateclock.{name}")


def test_no_class_name_is_used_twice_but_the_three_that_each_model_has():
    trees = (ast.parse(path.read_bytes()) for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert {name for name, times in names.items() if times > 1} == {"Problem", "State", "Trace"}


# Users catch or raise the two exceptions, and are handed a Trial.
@pytest.mark.parametrize("name", sorted({*gateclock.__all__} - {"InputError", "Unsupported", "Trial"}))
def test_a_public_docstring_lists_the_arguments_and_the_result(name):
    public = getattr(gateclock, name)
    arguments, returns, _ = inspect.getdoc(public).partition("Args:")[2].partition("Returns:")
    listed = ", ".join(re.findall(r"^    ([\w, ]+):", arguments, re.MULTILINE)).split(", ")
    parameters = inspect.signature(public).parameters.values()
    assert {one.name for one in parameters if one.kind is not one.VAR_KEYWORD} <= set(listed)
    assert returns or inspect.isclass(public)


def test_each_file_that_the_architecture_page_names_exists():
    """A bare name lies in the folder that its section's heading gives, or else at the top."""
    for section in (ROOT / "docs/architecture.md").read_text("utf-8").split("\n#"):
        folders = [ROOT, *(ROOT / name for name in re.findall(r"`(.+?)`", section.partition("\n")[0]))]
        for name in re.findall(r"`([\w./]+(?:\.pyi?|/))`", section):
            assert any((folder / name).exists() for folder in folders), name


def test_the_gated_proofs_can_go_to_a_worker_before_sympy_has_loaded(python):
    code = "import cloudpickle, gateclock.properties.gated.named_runs as m; cloudpickle.dumps(m.PROOFS)"
    assert python("-c", code).err == ""
