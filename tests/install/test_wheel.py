"""A built wheel, installed read-only in a fresh environment, and used from a user's own project."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
PIP = "-m", "pip", "--disable-pip-version-check"
PYTEST = "python", "-P", "-m", "pytest"  # as the `pytest` script, which is not lent
UNRELATED_TEST = """
import sys

def test_nothing_heavy_is_loaded():
    assert [name for name in sys.modules if name.startswith("gateclock.")] == ["gateclock.pytest_plugin"]
    assert not {"numpy", "numba", "torch", "sympy", "pydantic"} & set(sys.modules)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in found}


def build_wheel(home):
    """From a copy, since setuptools builds in the source tree."""
    source = home / "source"
    for name in FOLDERS.values():
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    run(sys.executable, *PIP, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", home, source)
    return next(home.glob("*.whl"))


def lend_dependencies(folder, site):
    """All that this environment has but its gateclock, which saves downloading torch again."""
    folder.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "gateclock" not in path.name:
            (folder / path.name).symlink_to(path)
    (site / "dependencies.pth").write_text(f"{folder}\n")


def make_read_only(package):
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (
            folder / "__pycache__"
        ).touch()  # root ignores modes, but a file where a folder would go stops it too
    run("chmod", "-R", "a-w", package)


def make_project(project):
    """Its packages have the names of gateclock's source folders."""
    for name in FOLDERS.values():
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text(f"OWNER = 'the user of {name}'\n")
    imports = "".join(f"from {name} import OWNER\n" for name in FOLDERS.values())
    (project / "engines/mine.py").write_text(imports + (ROOT / "tests/catalogue/plain.py").read_text())
    (project / "test_unrelated.py").write_text(UNRELATED_TEST)


# One test, so that parallel workers do not each build an environment.
def test_a_wheel_works_read_only_beside_a_users_own_packages(tmp_path, request):
    home, project = tmp_path / "environment", tmp_path / "project"
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    package = site / "gateclock"
    lend_dependencies(tmp_path / "dependencies", site)
    make_project(project)
    environment = {"PATH": f"{home / 'bin'}{os.pathsep}{os.defpath}", "HOME": str(tmp_path / "home")}

    def use(*command):
        return run(*command, cwd=project, env=environment)

    use("python", *PIP, "install", "--no-deps", "--no-index", "--no-compile", build_wheel(tmp_path))
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"gateclock", "dependencies.pth"}
    assert files_in(package) == {
        Path(*name.split(".")[1:], path)
        for name, folder in FOLDERS.items()
        for path in files_in(tmp_path / "source" / folder)
    }
    assert (package / "report/certificate.html").is_file()
    make_read_only(package)
    request.addfinalizer(lambda: run("chmod", "-R", "u+w", package))
    installed = set(site.rglob("*"))
    assert use("python", "-c", "import gateclock; print(gateclock.__path__[0])").strip() == str(package)

    assert "1 passed" in use(*PYTEST, "test_unrelated.py")
    assert not (project / "reports").exists()

    assert json.loads(use("gateclock", "predict", "p1", "--json"))["t90"] == 64_919

    assert json.loads(use("gateclock", "check", "engines.mine:train", "--json"))["verdict"] == "pass"
    assert "engines.mine:train" in (project / "reports/certificate.html").read_text(encoding="utf-8")

    properties = *PYTEST, "--pyargs", "gateclock.properties", "-m", "equivalence", "-k", "resuming"
    options = "--gateclock-engine", "engines/mine.py:train", "--gateclock-report", "from-pytest"
    assert "1 passed" in use(*properties, *options)
    assert (project / "from-pytest/certificate.json").is_file()

    assert set(site.rglob("*")) == installed
