"""`predict`: the published tables to the step, and the verb around them."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import gateclock
from gateclock.engines.gated.modal import path
from gateclock.models.gated.endpoint import endpoint_of
from gateclock.studies.gated.curve_follower import Follower, follow_modal

NONE = (None, None, None)
DEVELOPMENT = [
    ("beta=16", (10089, 12682, 12985), 0.2234, "genuine"),
    ("gate=decay-only", (922, 1420, 2983), 0.6963, "not-sudden"),
    ("beta=12", (5964, 8594, 9003), 0.3384, "not-sudden"),
    ("lambda_m=.006", (10280, 14590, 15169), 0.3228, "not-sudden"),
    ("lambda_z=.06", (6802, 9396, 9729), 0.3016, "not-sudden"),
    ("q0=.1", (8102, 10694, 10998), 0.2639, "not-sudden"),
    ("q0=-2", (80277, 82869, 83172), 0.0348, "genuine"),
    ("lambda_z=0", NONE, None, "no-stable-t90"),
    ("gate=frozen", NONE, None, "no-stable-t90"),
    ("lambda_q=.01", NONE, None, "no-stable-t90"),
    ("target_scale=2", (33282, 34859, 35000), 0.0491, "genuine"),
]
PROFILES = [
    ("p1", 1.291, 118, (50448, 63405, 64919)),
    ("p2", 1.293, 120, (47983, 57660, 59611)),
    ("p3", 1.141, 122, (48601, 57895, 60336)),
]


@pytest.mark.parametrize(("setting", "times", "w", "category"), DEVELOPMENT)
def test_the_development_table_comes_out_to_the_step(cli, setting, times, w, category):
    ended = cli("predict", "dev", "--set", setting, "--json")
    found = ended.json
    assert (ended.code, found["steps"], found["t_mem"], found["category"]) == (0, 250_000, 23, category)
    assert (found["t10"], found["t50"], found["t90"]) == times
    assert (found["w"] and round(found["w"], 4)) == w


@pytest.mark.parametrize(("name", "sharpness", "t_mem", "times"), PROFILES)
def test_the_profile_table_comes_out_to_the_step(cli, name, sharpness, t_mem, times):
    found = cli("predict", name, "--json").json
    assert (found["t_mem"], found["t10"], found["t50"], found["t90"]) == (t_mem, *times)
    assert (found["category"], found["gate_verdict"]) == ("genuine", "certified")
    assert round(gateclock.certify(name).certificate.eta_lambda_max, 3) == sharpness


@pytest.mark.parametrize(
    ("setting", "verdict"),
    [("eta=.02", "certified"), ("eta=.1", "refused"), ("gate=frozen", "not-applicable")],
)
def test_the_gate_stands_beside_the_clock_and_never_fails_the_command(cli, setting, verdict):
    ended = cli("predict", "p1", "--set", setting)
    assert ended.code == 0
    assert f"step size    {verdict}" in ended.out


@pytest.mark.parametrize(
    "keys", [{"task": "dense"}, {"task": "sign", "eta": 0.05}, {"eta": 0.1}, {"eta": 30}]
)
def test_following_in_blocks_gives_what_whole_curves_give(keys):
    problem, steps = gateclock.problem("p1", **keys), 100_000
    whole, follower = path(problem, steps), follow_modal(problem, steps)
    assert follower.endpoint() == endpoint_of(problem, whole.trace)
    curves, outline = (
        np.array([whole.trace.train_risk, whole.trace.heldout_risk, whole.gate]),
        follower.outline,
    )
    np.testing.assert_array_equal(outline.low, np.fmin.reduceat(curves, outline.steps, axis=1))
    np.testing.assert_array_equal(outline.high, np.fmax.reduceat(curves, outline.steps, axis=1))


def test_the_outline_keeps_a_spike_of_one_step():
    follower, risk = Follower(gateclock.problem(), 10**6), np.ones(10**6 + 1)
    risk[765_432] = 5
    for part in np.array_split(risk, 7):
        follower.add(part, part)
    assert np.count_nonzero(follower.outline.high[0] == 5) == 1


@pytest.mark.slow
def test_memory_does_not_grow_with_the_horizon():
    gateclock.predict("p1")
    tracemalloc.start()
    try:
        assert gateclock.predict("p1", steps=5_000_000).t90 == 64919
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4e6  # one whole curve would be 40 MB


@pytest.mark.slow
def test_nothing_heavy_is_imported(python):
    script = "import sys, gateclock; print(gateclock.predict('p1').t90, *sys.modules)"
    t90, *modules = python("-c", script).out.split()
    assert t90 == "64919"
    assert not {"torch", "sympy", "matplotlib", "hypothesis", "polars", "scipy.integrate"} & set(modules)


def test_a_name_a_file_a_run_and_a_problem_are_one_prediction(tmp_path):
    (tmp_path / "run.toml").write_text("beta = 12\nsteps = 70000\n")
    found = [
        gateclock.predict("p1", beta=12, steps=70_000),
        gateclock.predict(tmp_path / "run.toml"),
        gateclock.predict(gateclock.Run(beta=12, steps=70_000)),
        gateclock.predict(gateclock.problem("p1", beta=12), steps=70_000),
    ]
    assert found[0].t90 is not None
    assert all(replace(other, label=found[0].label) == found[0] for other in found)


def test_a_problem_takes_no_key_but_steps():
    with pytest.raises(gateclock.InputError, match="beta"):
        gateclock.predict(gateclock.problem(), beta=12)


@pytest.mark.parametrize("setting", ["out=x", "progress=1", "betta=1", "steps=-1", "steps=1e9"])
def test_a_bad_setting_is_one_line(cli, setting):
    assert setting.partition("=")[0] in cli("predict", "p1", "--set", setting).refusal()


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("setting", ["beta=16", "steps=0", "eta=30", "target_scale=0"])
def test_any_run_is_plotted_and_its_json_is_finite(cli, tmp_path, setting):
    name = "$\\bad{$.toml"  # what matplotlib would read as mathematics
    (tmp_path / name).write_text("steps = 70000")
    ended = cli("predict", name, "--set", setting, "--out", "plots", "--json")
    assert (ended.code, ended.json["kind"]) == (0, "prediction")
    assert (tmp_path / "plots/prediction.png").read_bytes().startswith(b"\x89PNG")


def test_the_plot_shows_both_risks_the_gate_and_the_events():
    whole, close, _ = gateclock.predict("p1").plot().axes
    assert whole.get_legend_handles_labels()[1] == ["train risk", "held-out risk", "gate g"]
    labels = {text.get_text() for axes in (whole, close) for text in axes.texts}
    assert labels == {"t_mem 118", "T10 50,448", "T50 63,405", "T90 64,919"}
