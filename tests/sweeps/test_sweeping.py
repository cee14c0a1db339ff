"""Sweeps from Python and the command line: what they say, what they keep, and what they refuse."""

import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gateclock
from gateclock import InputError
from gateclock.studies.gated.sweeps import sweeping
from gateclock.studies.gated.sweeps.grid import make_grid
from gateclock.support.files import locked

SAMPLES = Path(__file__).parents[1] / "formats"
SMALL = "dev", "--vary", "beta=12:16:3", "--vary", "lambda_z=0,0.04", "--set", "steps=17000"


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("vary", "keys"),
    [
        ({"eta": [0.02, 0.1, 3], "beta": "8:16:2", "gate": "learned,decay-only"}, {"steps": 30_000}),
        ({"target_scale": [1, 2], "p": "1:2:2", "z0": [-2, -1], "steps": [0, 20_000]}, {}),
        ({"task": "dense,sign", "k": [2, 5], "q0": "0:0.1:4"}, {"n": 12, "steps": 20_000}),
        ({"lambda_q": [0, 1e-4], "mu": [1, 2]}, {"eta": 0.02, "steps": 5000}),
    ],
)
def test_each_cell_is_what_predict_says(vary, keys):
    result = gateclock.sweep("dev", vary, **keys)
    assert result.cells.select(*vary).n_unique() == result.grid.size
    for row in result.cells.iter_rows(named=True):
        cell = {key: row.pop(key) for key in vary}
        said = gateclock.predict("dev", **keys, **cell).to_json()
        said |= {f"margin_{criterion['name']}": criterion["margin"] for criterion in said["criteria"]}
        # Only `predict` proves a path, so a sweep has other words for what the path decides.
        estimated = {"seems-stable": "certified", "seems-unstable": "refused"}
        assert row["gate_verdict"] != "certified"
        row["gate_verdict"] = estimated.get(row["gate_verdict"], row["gate_verdict"])
        assert row == {key: said[key] for key in row}, cell


def test_the_command_writes_the_table_and_the_picture(cli):
    done = cli("sweep", *SMALL, "--json")
    assert (done.code, done.json["cells"], done.json["counts"]["genuine"]) == (0, 6, {"refused": 1})
    rows = list(csv.DictReader(Path(done.json["table"]).read_text().splitlines()))
    assert [(row["beta"], row["lambda_z"]) for row in rows[-2:]] == [("16.0", "0.0"), ("16.0", "0.04")]
    assert [(row["category"], row["t90"]) for row in rows[-2:]] == [
        ("no-stable-t90", ""),
        ("genuine", "12985"),
    ]
    assert Path(done.json["picture"]).read_bytes().startswith(b"\x89PNG")

    before = files("sweep")
    assert "6 were done already" in cli("sweep", *SMALL).out
    assert "has run eta = 0.1, not 0.05" in cli("sweep", *SMALL, "--set", "eta=0.05").refusal()
    assert "a change to vary" in cli("sweep", *SMALL, "--vary", "mu=1,2").refusal()
    with locked(Path("sweep")):
        assert "another gateclock command" in cli("sweep", *SMALL).refusal()
    assert files("sweep") == before

    Path("sweep/cells.csv").write_text("my notes")
    assert "not as this sweep wrote it" in cli("sweep", *SMALL).refusal()
    Path("sweep/sweep.json").unlink()
    assert "exists already" in cli("sweep", *SMALL).refusal()
    assert Path("sweep/cells.csv").read_text() == "my notes"


@pytest.mark.slow
def test_a_killed_sweep_resumes_to_the_same_table(cli):
    arguments = "sweep", "p1", "--vary", "beta=4:24:48", "--vary", "z0=-2:-1:32", "--vary", "p=1,2"
    arguments += "--set", "steps=100000"
    process = subprocess.Popen([sys.executable, "-m", "gateclock", *arguments], stderr=subprocess.DEVNULL)
    while not list(Path("sweep").glob("*/cells-*.csv")):
        assert process.poll() is None
        time.sleep(0.002)
    process.kill()
    process.wait()
    assert 0 < cli(*arguments, "--json").json["resumed"] < 3072
    assert cli(*arguments, "--out", "whole").code == 0
    assert Path("sweep/cells.csv").read_bytes() == Path("whole/cells.csv").read_bytes()
    assert not Path("sweep/sweep-parts").exists()


@pytest.mark.slow
def test_processes_give_what_threads_give(monkeypatch):
    expected = gateclock.sweep("dev", ["beta=8:16:40"], steps=15_000).cells
    monkeypatch.setattr(sweeping, "_THREAD_CELLS", 0)
    assert gateclock.sweep("dev", ["beta=8:16:40"], steps=15_000).cells.equals(expected)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_table(cluster, tmp_path, monkeypatch):
    vary, stored, add = {"beta": "8:16:8", "steps": "15000:30000:16"}, [], sweeping.Folder.add

    def add_and_kill(folder, part):
        add(folder, part)
        stored.extend(part["cell"])
        if len(stored) == 5 * 8:
            cluster.kill_worker()

    monkeypatch.setattr(sweeping.Folder, "add", add_and_kill)
    found = gateclock.sweep("dev", vary, scheduler=cluster.address, out=tmp_path)
    assert (len(cluster.workers), sorted(stored)) == (1, list(range(128)))
    assert found.cells.equals(gateclock.sweep("dev", vary).cells)


@pytest.mark.parametrize(("sample", "resumed"), [("sweep-1-finished", 6), ("sweep-1-killed", 3)])
def test_stored_sweeps_still_open(cli, sample, resumed):
    shutil.copytree(SAMPLES / sample, "sweep")
    assert cli("sweep", *SMALL, "--json").json["resumed"] == resumed
    rows = csv.DictReader(Path("sweep/cells.csv").read_text().splitlines())
    assert [row["t90"] for row in rows][1::4] == ["9003", "12985"]


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:-9], lambda text: text.replace(",", ";"), lambda text: text.replace("\n0,", "\n6,")],
)
def test_a_damaged_part_is_named(cli, damage):
    shutil.copytree(SAMPLES / "sweep-1-killed", "sweep")
    part = Path("sweep/sweep-parts/cells-0.csv")
    part.write_text(damage(part.read_text()))
    assert "sweep-parts" in cli("sweep", *SMALL).refusal()


def test_an_archive_stays_text_and_may_not_change(cli):
    for name in ("=a.npz", "$b$.npz"):
        np.savez(name, phi_train=np.eye(2), phi_heldout=np.eye(2), theta=np.ones(2))
    arguments = "sweep", "p1", "--vary", "task==a.npz,$b$.npz", "--set", "steps=10"
    assert cli(*arguments).code == 0
    assert Path("sweep/cells.csv").read_text().splitlines()[1].startswith("./=a.npz,")
    np.savez("=a.npz", phi_train=np.eye(2), phi_heldout=np.eye(2), theta=np.zeros(2))
    assert "a change to archives ./=a.npz" in cli(*arguments).refusal()


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("lambda_m=0:0.05:6", [0, 0.01, 0.02, 0.03, 0.04, 0.05]),
        ("Eta = 0.001 : 0.1 : 3 : LOG", [0.001, 0.01, 0.1]),
        ("z0=-1:-4:3:log", [-1, -2, -4]),
        ("steps=1e3:1e5:3:log", [1000, 10_000, 100_000]),
        ("steps=10:100:5:log", [10, 18, 32, 56, 100]),
        ("p=1:4:6:log", [1, 2, 3, 4]),
        ("beta=16:16:1", [16]),
        ("beta=8, 12.5,0.05,10", [8, 12.5, 0.05, 10]),
        ("gate=Frozen", ["frozen"]),
    ],
)
def test_values_are_as_written(text, values):
    assert list(make_grid("p1", [text], {}).axes.values()) == [values]


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        (["beta"], "key=low:high:count"),
        (["betta=1,2"], "did you mean 'beta'"),
        (["beta=1:2"], "a range is"),
        (["beta=1:2:0.5"], "not a step"),
        (["beta=8:16:1"], "not a step"),
        (["beta=0:2:3"], "beta must be above 0"),
        (["beta=1,nan"], "finite"),
        (["beta=1,1.0"], "same value twice"),
        (["beta=1,2", "BETA=3"], "varied twice"),
        (["mu=1,2"], "both set and varied"),
        (["lambda_m=0,01"], "decimal comma"),
        (["steps=100,000"], "thousands mark"),
        (["profile=p1,p2"], "one profile"),
        (["target_scale=1,1e200"], "too large"),
        (["lambda_m=0:1:3:log"], "zero"),
        (["p=1:2:3"], "whole number"),
        (["n=126,200"], "shapes only"),
        (["task=scalar,missing.npz"], "missing.npz"),
        (["beta=1:2:99999999999"], "above the limit"),
        (["beta=1:2:3000", "eta=1:2:3000"], "above the limit"),
    ],
)
def test_a_bad_grid_is_one_line_and_leaves_nothing(cli, vary, cause):
    assert cause in cli("sweep", "p1", "--set", "mu=1", *(f"--vary={text}" for text in vary)).refusal()
    assert not list(Path().iterdir())


@settings(max_examples=300)
@given(
    st.sampled_from(["beta", "z0", "p", "k", "task", "gate"]),
    st.lists(st.sampled_from([*"0123:::,-.e =\0²", "1e308", "-1e308", "5e-324", "inf", ":log"]), max_size=7),
)
def test_any_text_gives_a_valid_grid_or_an_input_error(key, pieces):
    try:
        grid = make_grid("p1", [f"{key}={''.join(pieces)}"], {})
    except InputError as error:
        assert str(error)
    else:
        for value in grid.axes[key][:3]:
            gateclock.problem(grid.run, **{key: value})
        json.dumps(grid.axes, allow_nan=False)


@pytest.mark.parametrize(
    ("vary", "labels", "rows"),
    [
        ({"beta": [16]}, ("beta", ""), 1),
        ({"p": [1], "z0": np.linspace(-1, -2, 9)}, ("z0", ""), 1),
        ({"beta": "8:16:3", "q0": "0:0.1:7", "eta": "0.01:0.1:9:log"}, ("q0", "eta"), 3),
    ],
)
def test_the_picture_has_the_keys_with_most_values_as_axes(vary, labels, rows):
    figure = gateclock.sweep("dev", vary, steps=14_000).plot()
    maps = [axes for axes in figure.axes if axes.get_title().startswith("Category")]
    assert [(axes.get_xlabel(), axes.get_ylabel()) for axes in maps] == [labels] * rows
