"""Run files, `--set`, and runs built in Python."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gateclock
from gateclock import InputError, Run
from gateclock.models.gated.runs import NAMED
from gateclock.studies.gated.run_files import load_run, parse_settings
from gateclock.studies.gated.run_keys import KEYS

CLEAN = 'task = "dense"\nprofile = "p2"\nk = 3\neta = 0.05\nsteps = 2000\ngate = "frozen"\n'
EXPECTED = replace(NAMED["p2"], task="dense", k=3, eta=0.05, steps=2000, gate="frozen")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "run.toml"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        "# A title\n\n" + CLEAN.replace("\n", "\n\n").rstrip(),
        CLEAN.replace("2000", "2e3").replace("0.05", '"0.05"'),
        'kind = "run"\nversion = 1\n' + CLEAN,
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_run(saved, text):
    run = load_run(saved(text))
    assert run == EXPECTED
    assert (type(run.steps), type(run.beta)) == (int, float)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lamda_m = 1", "unknown key 'lamda_m'; did you mean 'lambda_m'"),
        ("profil = 'p1'", "did you mean 'profile'"),
        ("profile = 'p4'", "unknown profile 'p4'"),
        ("task = 'dyk'", "did you mean 'dyck'"),
        ("gate = 'decay_only'", "did you mean 'decay-only'"),
        ("eta = 0,02", "'eta = 0,02'.*decimal point"),
        ("eta = '0,02'", "eta must be a number.*decimal point"),
        ("task = dense", "straight quotes"),
        ("My run\neta = 1", "'My run'.*line 1"),
        ("task = 'den", "not TOML"),
        ("eta = 1\neta = 2\n", "line 2"),
        ("eta = 1\nEta = 2", "eta is given twice"),
        ("[run]\neta = 1", r"\[run\] is a table"),
        ("eta = [1, 2]", "eta must be a number"),
        ("eta = true", "eta must be a number"),
        ("eta = nan", "eta must be a finite number"),
        ("z0 = 1" + "0" * 400, "z0 must be a number"),
        ("eta = 0", "eta must be above 0"),
        ("lambda_z = -1", "lambda_z must be at least 0"),
        ("p = 1.5", "p must be a whole number"),
        ("p = 513", "p is 513, above the limit"),
        ("steps = -1", "steps must be a whole number of at least 0"),
        ("steps = 100_000_001", "above the limit of 100,000,000"),
        ("task_seed = 4294967296", "task_seed .* above the limit"),
        ("version = 2\nnew_key = 1", "format version 2, newer than 1"),
        ("kind = 'certificate'", "not 'run'"),
        ("eta = 1".encode("utf-16"), "not UTF-8"),
        ("#" * 70_000, "above the limit"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_one_line_that_names_the_file_and_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=f"run.toml.*{cause}") as refusal:
        load_run(saved(text))
    assert "\n" not in str(refusal.value)


def test_set_overrides_the_file_which_overrides_the_profile(saved):
    settings = parse_settings(["eta=1", " Eta = 0.5", "profile=p3", "gate='learned'", "steps=1_000"])
    expected = replace(NAMED["p3"], task="dense", k=3, eta=0.5, steps=1000)
    assert load_run(saved(CLEAN), settings) == expected
    with pytest.raises(InputError, match="key=value"):
        parse_settings(["eta"])


@pytest.mark.parametrize(
    ("source", "overrides", "cause"),
    [
        ("deb", {}, "unknown run 'deb'; did you mean 'dev'"),
        ("missing.toml", {}, "cannot read missing.toml"),
        ("data.npz", {}, "--set task=data.npz"),
        (".", {}, "cannot read"),
        (3, {}, "not int"),
        ("p1", {"n": 50}, "n shapes only the tasks dense and sign"),
        ("p1", {"task": "dense", "n": 10**6, "k": 4096}, "entries .* above the limit"),
        ("p1", {"task": "dense", "target_scale": 1e308}, "not a finite number"),
        (Run(), {"profile": "p2"}, "takes no profile"),
        (Run(steps=10**9), {}, "steps .* above the limit"),
        (Run(task="unheard"), {}, "unknown task"),
        (Run(q0=None), {}, "q0 must be a number"),
    ],
)
def test_a_bad_run_is_refused_however_it_is_given(source, overrides, cause):
    with pytest.raises(InputError, match=cause):
        gateclock.problem(source, **overrides)


def test_problem_builds_each_kind_of_task():
    assert (gateclock.problem("DEV").eta, gateclock.problem(Run(p=2), beta=np.float32(3)).beta) == (0.1, 3)
    assert gateclock.problem("p1", task="sign", n=7, k=2).theta is None
    assert gateclock.problem("p1", task="subsets").phi_train.shape == (126, 10)


def test_the_stored_run_and_its_task_open_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path(__file__).parents[1] / "formats" / "run-1.toml"
    problem = gateclock.problem(path)
    assert load_run(path).steps == 1000
    assert (problem.p, problem.beta, problem.mu, problem.eta, problem.gate) == (3, 12, 2, 0.01, "decay-only")
    assert (problem.lambda_q, problem.lambda_m, problem.lambda_z) == (0.001, 0.02, 0.05)
    assert (problem.start.q.tolist(), problem.start.z) == ([0.1, 0.1], -1.5)
    assert (problem.y_train.tolist(), problem.y_heldout.tolist()) == ([-3, -5, -7], [-9])


def test_a_task_set_on_the_command_line_is_relative_to_the_working_folder(saved):
    assert load_run(saved("task = 'a.npz'"), {"task": "b.npz"}).task == "b.npz"


VALUES = st.one_of(
    st.floats().map(repr),
    st.integers().map(str),
    st.text(max_size=8).map(repr),
    st.text(max_size=8),
    st.sampled_from(["'dense'", "'x.npz'", '"\\u0000.npz"', "[]", "{a = 1}", "1979-05-27", "false"]),
)


@given(st.dictionaries(st.sampled_from([*KEYS, "profile", "kind", "version"]), VALUES, max_size=3))
def test_any_file_gives_a_problem_or_an_input_error(saved, keys):
    path = saved("".join(f"{key} = {value}\n" for key, value in keys.items()))
    with suppress(InputError):
        assert gateclock.problem(path, n=126, k=10).eta > 0


@pytest.mark.parametrize("text", ["", "\ufeff\r\n", "# beta = 12\n", 'kind = "run"\nversion = 1\n'])
def test_a_file_that_sets_nothing_is_not_taken_for_p1(saved, text):
    with pytest.raises(InputError, match=r"run\.toml: it sets no key"):
        load_run(saved(text))
