"""What a plain `pip install .` brings is enough for the main job, and is all used."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DEVELOPMENT_ONLY = "dask", "distributed", "flint", "jax", "jsonschema", "optax", "pandas", "psutil", "scipy"


@pytest.mark.slow
def test_the_main_job_is_collected_without_the_development_packages(python):
    code = (
        f"import sys, pytest; sys.modules.update(dict.fromkeys({DEVELOPMENT_ONLY}));"
        "sys.exit(pytest.main(['-m', 'equivalence', '--collect-only', '-q', '-p', 'no:cacheprovider']))"
    )
    ended = python("-c", code, cwd=ROOT)
    assert ended.code == 0 and "test_equivalence.py::test_property" in ended.out, ended.out


def test_the_package_imports_each_dependency_that_it_installs():
    folders = PROJECT["tool"]["setuptools"]["package-dir"].values()
    source = "".join(path.read_text("utf-8") for name in folders for path in (ROOT / name).rglob("*.py"))
    imported = set(re.findall(r"^ *(?:lazy )?(?:from|import) (\w+)", source, re.MULTILINE))
    assert {
        re.match(r"[\w-]+", line)[0].replace("-", "_") for line in PROJECT["project"]["dependencies"]
    } <= imported
