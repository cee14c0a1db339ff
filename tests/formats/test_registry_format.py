"""Every release must open each registry format, and judge it as it was judged then."""

from pathlib import Path

import pytest

import gateclock
from gateclock.studies.gated.registry.plans import read_plan

SAMPLE = Path(__file__).with_name("registry-1")


def test_a_finished_folder_of_version_1_is_judged(tmp_path):
    result = gateclock.judge(SAMPLE, out=tmp_path)
    assert result.verdict == "success"
    assert result.digests["seal"] == "0ed460401823c59cc304f200298915fef05418ae79e48e11cb6e97d5f7c48a4b"
    times = [(cell.predicted.t90, cell.prediction.proof.t90, cell.observed.t90) for cell in result.cells]
    assert times == [(1106, (1106, 1106), 1106), (904, (904, 904), 904)]
    assert "Two small tasks: success" in (tmp_path / "verdict.html").read_text()


def test_observations_of_version_2_name_the_engines_modules(tmp_path):
    result = gateclock.judge(SAMPLE.with_name("registry-2"), out=tmp_path)
    assert (result.verdict, list(result.engine.modules)) == ("success", ["mine", "settings"])


def test_only_predictions_of_version_2_have_a_gate_that_covers_the_path(tmp_path):
    for name, covers in ("registry-1", False), ("registry-3", True):
        result = gateclock.judge(SAMPLE.with_name(name), out=tmp_path / name)
        assert (result.verdict, result.cells[0].prediction.gate_covers_path) == ("success", covers)
        assert ("did not yet cover the path" in (tmp_path / name / "verdict.html").read_text()) is not covers


def test_a_plan_of_version_1_is_read():
    plan = read_plan(SAMPLE / "plan.toml")
    assert (plan.runs["teacher", "quick"].n, plan.thresholds.window, plan.rule.tolerance) == (40, 50, 1)


@pytest.mark.slow
def test_the_papers_registry_is_judged_as_the_manual_says(tmp_path):
    root = Path(__file__).parents[2]
    result, manual = (
        gateclock.judge(root / "results/registry", out=tmp_path),
        (root / "docs/papers/registry.md").read_text(),
    )
    assert (result.verdict, len(result.cells)) == ("success", 15)
    assert result.digests["seal"] in manual
    for cell in result.cells:
        assert cell.prediction.proof.t90 == (cell.predicted.t90, cell.observed.t90)
        assert f"{cell.observed.t90:,}" in manual
