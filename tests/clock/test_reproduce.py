"""`reproduce gate-clock`: computed once, then fed wrong results to see that it notices."""

import json
from dataclasses import replace

import pytest

from gateclock.studies.gated.reproduction import reproducing, statements


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return reproducing.reproduce(out=tmp_path_factory.mktemp("reproduction"))


@pytest.mark.slow
def test_every_statement_matches_or_differs_for_a_reason_that_is_shown(result):
    assert result.verdict == "reproduced"
    differing = {(row.setting, row.difference) for row in result.comparisons if row.outcome == "differs"}
    assert differing == {("gate gets decay only", 4), ("q0 = .1", 4), ("q0 = -2", 5)}
    assert [(d.number, d.shown) for d in result.differences] == [(n, True) for n in range(1, 8)]
    assert set(result.clocks) <= {row.setting for row in result.comparisons}
    assert {row.setting for row in result.comparisons if row.role == "calibration"} == set(statements.FITTED)


def test_autograd_confirms_the_development_point(result):
    observed = result.autograd.observed
    assert result.autograd.engine == "autograd"
    assert (observed.t10, observed.t50, observed.t90, observed.category) == (10089, 12682, 12985, "genuine")


def test_the_page_holds_the_table_the_plots_and_the_differences(result):
    page = result.page.read_text()
    assert page.count('<img src="data:image/png') == 2
    assert all(row.ours in page for row in result.comparisons)
    assert all(f'id="difference-{number}"' in page for number in range(1, 8))


@pytest.mark.parametrize(
    ("setting", "change"),
    [
        ("development point", {"t50": 12683}),
        ("gate gets decay only", {"t10": 900}),
        ("beta = 12", {"w": 0.35, "t10": 1}),
        ("lambda_z = .06", {"category": "genuine"}),
        ("frozen gate", {"category": "genuine", "t90": 5000, "w": 0.1}),
        ("sign teacher, p2", {"category": "genuine", "t90": 5000, "w": 0.1}),
        ("theta = 2", {"t90": 12985}),
    ],
)
def test_a_wrong_clock_is_unexplained(result, setting, change):
    clocks = result.clocks | {setting: replace(result.clocks[setting], **change)}
    rows = statements.compare(clocks, result.autograd, {})
    assert {row.setting for row in rows if row.outcome == "unexplained"} == {setting}


def test_engines_that_disagree_are_unexplained(result):
    late = replace(result.autograd, observed=replace(result.autograd.observed, t90=12986))
    rows = tuple(statements.compare(result.clocks, late, {"p1": 3e-10, "p2": float("nan")}))
    assert sum(row.outcome == "unexplained" for row in rows) == 3
    assert replace(result, comparisons=rows).verdict == "not-reproduced"


def test_the_command_prints_the_result_and_fails_if_a_difference_was_not_shown(result, cli, monkeypatch):
    monkeypatch.setattr(reproducing, "reproduce", lambda **_: result)
    ended = cli("reproduce", "gate-clock", "--json")
    assert (ended.code, ended.json) == (0, json.loads(json.dumps(result.to_json())))
    unshown = replace(result, differences=(replace(result.differences[0], shown=False),))
    monkeypatch.setattr(reproducing, "reproduce", lambda **_: unshown)
    ended = cli("reproduce", "gate-clock")
    assert ended.code == 1
    assert ended.out.startswith("not-reproduced") and "NOT SHOWN" in " ".join(ended.out.split())
