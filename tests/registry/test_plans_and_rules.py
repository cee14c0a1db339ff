"""Reading a registry's TOML, and the paper's two rules at their edges. Nothing here is run."""

from dataclasses import replace
from itertools import product

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateclock.models.gated.endpoint import PAPER
from gateclock.models.gated.families import FAMILIES
from gateclock.models.gated.runs import PROFILES
from gateclock.studies.gated.registry.plans import PAPER_PLAN, read_plan
from gateclock.studies.gated.registry.records import CellFailure, RunOutcome, SealedPrediction
from gateclock.studies.gated.registry.rules import Cell, before_observing, for_success
from gateclock.support.errors import InputError

RULE = read_plan(PAPER_PLAN).rule
LEAST = "[tasks.scalar]\n[profiles.p2]\n"


def grid(*rows):
    """Cells from letters: . agrees, 2 and 3 are that many steps late, s is not sudden on both sides,
    c is observed in another category, n has no T90 on either side, and f has a recorded failure."""
    cells = []
    for (task, row), profile in product(enumerate(rows), range(3)):
        letter = row[profile]
        category, t90 = "not-sudden" if letter == "s" else "genuine", None if letter == "n" else 5000
        predicted = RunOutcome.model_construct(category=category, t90=t90)
        observed = RunOutcome.model_construct(
            category="test-relapse" if letter == "c" else category,
            t90=t90 + int(letter) if letter.isdigit() else t90,
        )
        failure = CellFailure(cause="gate", detail="") if letter == "f" else None
        cells.append(
            Cell(
                f"t{task}",
                f"p{profile}",
                failure,
                SealedPrediction.model_construct(outcome=predicted),
                observed,
            )
        )
    return cells


def unmet(requirements):
    return {each.name: each.short for each in requirements if not each.holds}


def test_the_default_plan_is_the_papers():
    plan = read_plan(PAPER_PLAN)
    expected = {(task, name): replace(run, task=task) for task in FAMILIES for name, run in PROFILES.items()}
    assert (plan.runs, plan.thresholds) == (expected, PAPER)
    assert list(dict(RULE).values()) == [10, 2, 3, 14, 2, 4, 2, True]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("s.. s.. .s. .s. ..s", {}),
        ("ss. ... ... ... ...", {"predicted genuine, each task": ("t0",)}),
        ("s.. s.. f.. ... ...", {"predicted genuine, each profile": ("p0",)}),
        ("s.s s.. .s. .s. ..s", {"predicted genuine": (), "predicted genuine, each task": ("t0",)}),
    ],
)
def test_the_rule_before_observing(rows, expected):
    assert unmet(before_observing(grid(*rows.split()), RULE)) == expected


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("222 222 2s2 222 223", {}),
        ("n.. ... ... ... ...", {}),
        ("c.. ... ... ... ...", {"category as predicted": ()}),
        ("f.. ... ... ... ...", {"category as predicted": ()}),
        ("3.. .n. ... ... ...", {"T90 within 2": ()}),
        ("33. ... ... ... ...", {"T90 within 2": (), "T90 within 2, each task": ("t0",)}),
        ("..3 ..3 ... ... ...", {"T90 within 2": (), "T90 within 2, each profile": ("p2",)}),
    ],
)
def test_the_rule_for_success(rows, expected):
    assert unmet(for_success(grid(*rows.split()), RULE)) == expected


def test_a_plan_as_windows_saves_it_reads_the_same(tmp_path, plan):
    clean, saved = tmp_path / "clean.toml", tmp_path / "saved.toml"
    clean.write_text(plan)
    saved.write_text(plan.replace("beta", "Beta").replace("[tasks", "[Tasks"), "utf-8-sig", newline="\r\n")
    assert read_plan(saved) == read_plan(clean)


def test_a_profile_is_based_on_the_one_that_it_names(tmp_path):
    (tmp_path / "plan.toml").write_text(LEAST + "[profiles.slow]\nprofile = 'p3'\neta = 0.01")
    runs = list(read_plan(tmp_path / "plan.toml").runs.values())
    assert runs == [PROFILES["p2"], replace(PROFILES["p3"], eta=0.01)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at least one [tasks.NAME]"),
        ("[tasks.scalar]", "at least one [profiles.NAME]"),
        ("[tasks", "not TOML"),
        ("version = 2\n" + LEAST, "upgrade gateclock"),
        (LEAST + "[threshold]", "did you mean 'thresholds'"),
        (LEAST + "betta = 1", "[profiles.p2]: unknown key 'betta'; did you mean 'beta'"),
        (LEAST + "target_scale = 2", "target_scale belongs under [tasks.NAME]"),
        (LEAST + "eta = -1", "[profiles.p2]: eta must be above 0"),
        (LEAST + "steps = 0", "steps must be a whole number of at least 1"),
        (LEAST + "[tasks.mine]", "[tasks.mine]: unknown task 'mine'"),
        (LEAST + "[profiles.'a/b']", "a name is"),
        (LEAST + "[thresholds]\nwindow = 0", "[thresholds]: window must be"),
        (LEAST + "[thresholds]\nmin_tail = 1e300", "min_tail is"),
        (LEAST + "[rule]\ngenuine = 2", "only 1 such cells"),
        (LEAST + "[rule]\non_time = 0\non_time_per_task = 0\non_time_per_profile = 0", "any engine would"),
        (LEAST + "[rule]\ntolerance = -1", "[rule]: tolerance"),
        (LEAST + "[rule]\ngenuine = true", "[rule]: genuine"),
        (LEAST + "".join(f"[profiles.x{i}]\n" for i in range(1024)), "above the limit of 1,024"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_plan_gets_one_line_and_leaves_no_folder(cli, tmp_path, text, message):
    (tmp_path / "plan.toml").write_text(text)
    assert message in cli("registry", "seal", "own", "--from", "plan.toml").refusal()
    assert not (tmp_path / "own").exists()


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(
        ["", "[tasks.dense]", "[[tasks.sign]]", "[profiles.x]", "[thresholds]", "[rule]", "[tasks]"]
    ),
    st.sampled_from(
        ["name", "task", "n", "profile", "steps", "window", "progress", "max_width", "on_time", "rule"]
    ),
    st.sampled_from(
        ["1", "0.5", "nan", "inf", "1e400", "9" * 30, "true", "'x'", "''", "[1]", "{}", "2020-01-01"]
    ),
)
def test_any_plan_is_read_or_refused(tmp_path, table, key, value):
    (tmp_path / "plan.toml").write_text(f"{table}\n{key} = {value}\n{LEAST}")
    try:
        assert read_plan(tmp_path / "plan.toml").runs
    except InputError as error:
        assert "plan.toml" in str(error)
