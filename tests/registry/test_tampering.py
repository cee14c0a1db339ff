"""A change after the seal is refused by `observe`, and fails the claim before `judge`, by name."""

import json
import re
import shutil
from functools import reduce
from importlib.util import find_spec
from operator import getitem
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gateclock
from gateclock.models.gated import tasks
from gateclock.studies.gated.registry import fingerprints, judging

pytestmark = pytest.mark.usefixtures("in_process")

SEALED_EDITS = [
    ("predictions.json", ("cells", "small/square", "outcome", "t90"), 7, "cells.small/square"),
    ("seal.json", ("thresholds", "max_width"), 0.9, "thresholds.max_width"),
    ("seal.json", ("rule", "tolerance"), 3, "rule.tolerance"),
    ("seal.json", ("cells", "scalar/linear", "run", "steps"), 9000, "cells.scalar/linear"),
    ("seal.json", ("tasks", "small", "arrays", "theta"), "0" * 64, "tasks.small"),
    ("seal.json", ("digest",), "0" * 64, "digest"),
]
OBSERVED_EDITS = [
    ("observations.json", ("cells", "small/square", "outcome", "t10"), 7, "cells.small/square"),
    ("observations.json", ("engine", "name"), "another", "engine.name"),
]


def edit(path, keys, value):
    document = json.loads(path.read_text())
    reduce(getitem, keys[:-1], document)[keys[-1]] = value
    path.write_text(json.dumps(document))


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr(judging, "write_verdict_page", lambda *_: None)


@pytest.mark.parametrize(("file", "keys", "value", "named"), SEALED_EDITS)
def test_observe_refuses_a_changed_part(cli, sealed, file, keys, value, named):
    edit(sealed / file, keys, value)
    assert cli("registry", "observe", sealed).refusal().endswith(f"since the seal: {named} in {file}\n")
    assert not (sealed / "observations.json").exists()


@pytest.mark.parametrize(("file", "keys", "value", "named"), SEALED_EDITS + OBSERVED_EDITS)
def test_the_judge_fails_a_changed_part(cli, observed, no_page, file, keys, value, named):
    edit(observed / file, keys, value)
    judged = cli("registry", "judge", observed, "--json")
    assert (judged.code, judged.json["verdict"]) == (1, "failure")
    assert judged.json["changed"] == [f"{named} in {file}"]
    failures = {cell["failure"]["cause"] for cell in judged.json["cells"] if cell["failure"]}
    assert failures == ({"hash"} if keys[0] in ("cells", "tasks") else set())


def test_observations_of_another_seal_are_not_accepted(tmp_path, plan, observed):
    (tmp_path / "plan.toml").write_text(plan + "[rule]\ntolerance = 100")
    gateclock.seal(tmp_path / "later", tmp_path / "plan.toml", prove=False)
    shutil.copy(observed / "observations.json", tmp_path / "later")
    assert gateclock.judge(tmp_path / "later").changed == ["the seal that it names in observations.json"]
    assert "Short: failure" in (tmp_path / "later/verdict.html").read_text()


def test_a_generated_array_that_changed_is_refused(cli, sealed, monkeypatch):
    unscaled = tasks.scalar()
    monkeypatch.setattr(tasks, "scalar", lambda: unscaled.scaled(1 + 2**-52))
    assert "the array theta of task scalar" in cli("registry", "observe", sealed).refusal()


def test_a_changed_source_stops_observe_but_not_judge(cli, tmp_path, sealed, observed, no_page, monkeypatch):
    from gateclock.engines import gated

    copy = shutil.copytree(gated.__path__[0], tmp_path / "engines", ignore=shutil.ignore_patterns("__*"))
    with (copy / "autograd.py").open("a") as source:
        source.write("# edited\n")
    monkeypatch.setattr(gated, "__path__", [str(copy)])
    refusal = cli("registry", "observe", sealed).refusal()
    assert refusal.endswith("since the seal: the source file gateclock/engines/gated/autograd.py\n")
    assert cli("registry", "judge", observed).code == 0


def test_the_seal_hashes_every_file_that_the_predictor_and_the_trainer_import():
    graph = {
        name: set(re.findall(r"from (gateclock[\w.]+) import", Path(find_spec(name).origin).read_text()))
        for name in (path.removesuffix(".py").replace("/", ".") for path in fingerprints.source_hashes())
    }
    lower = [
        name
        for name in graph
        if name.startswith(("gateclock.models", "gateclock.engines", "gateclock.support"))
    ]
    imported = {name for importer in lower for name in graph[importer]}
    without_arithmetic = (
        "support",
        "support.errors",
        "models.gated",
        "engines.adapter",
        "engines.gated",
    )
    assert imported - set(graph) <= {f"gateclock.{name}" for name in without_arithmetic}
    assert {"gateclock.engines.gated.modal", "gateclock.models.gated.endpoint"} <= set(graph)


def test_line_ends_and_layout_are_no_change(observed, no_page):
    for path in observed.glob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert gateclock.judge(observed).verdict == "success"


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_no_edit_is_a_success_or_a_traceback(observed, no_page, data):
    path = observed / data.draw(st.sampled_from(["seal.json", "predictions.json", "observations.json"]))
    original = path.read_text()
    document = node = json.loads(original)
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 3))):
            break
        node = node[key]
    odd = [None, -1, 12345, 2**70, float("nan"), "x", "\ud800", [[]], {"\ud800": 1}, "delete"]
    node[key] = data.draw(st.sampled_from(odd))
    if node[key] == "delete":
        del node[key]
    path.write_text(json.dumps(document))
    try:
        result = gateclock.judge(observed)
        assert ": failure. " in str(result) or document == json.loads(original)
    except gateclock.InputError as error:
        assert path.name in str(error)
    finally:
        path.write_text(original)
