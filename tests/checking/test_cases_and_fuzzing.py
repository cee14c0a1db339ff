"""Case files, and the search that makes them."""

import json
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from catalogue import FAULTY
from catalogue.plain import train
from hypothesis import given
from hypothesis import strategies as st

import gateclock
from gateclock.support.trees import leaves

STORED = Path(__file__).parents[1] / "formats" / "case-1.json"
IGNORES_LAMBDA_Q = (
    "def engine(problem, steps):\n    return train(dataclasses.replace(problem, lambda_q=0), steps)"
)


@pytest.mark.parametrize("stored", [STORED, STORED.with_name("case-2.json")])
def test_the_stored_case_still_opens(stored):
    assert gateclock.replay(stored, train).verdict == "pass"
    assert gateclock.replay(stored, FAULTY["lambda_q_ignored"]()).verdict == "fail"


def test_saved_cases_are_tried_first(one_property, tmp_path):
    found = one_property(FAULTY["rows_past_512_not_updated"](), "single-step", out=tmp_path, explain=False)
    again = one_property(FAULTY["rows_past_512_not_updated"](), "single-step", out=tmp_path, explain=False)
    assert found.cases > 1
    assert again.cases == 1
    assert len(list((tmp_path / "cases").iterdir())) == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:100], "not whole JSON"),
        (lambda text: text.replace('"version":1', '"version":3'), "upgrade gateclock"),
        (lambda text: text.replace('"model":"gated"', '"model":"os:system"'), "--model"),
        (lambda text: text.replace('"single-step"', '"single-steps"'), "did you mean 'single-step'"),
        (lambda text: text.replace('"steps":1', '"steps":1000000000'), "steps"),
        (lambda text: text.replace('"phi_train":[[1.0]]', '"phi_train":[1.0]'), "phi_train has shape"),
        (lambda text: text.replace('"phi_train":[[1.0]]', '"phi_train":[[1e999]]'), "not a finite number"),
    ],
)
def test_a_damaged_case_is_refused_in_one_line(cli, tmp_path, change, cause):
    (tmp_path / "case.json").write_text(change(STORED.read_text()))
    assert cause in cli("replay", "case.json", "reduced").refusal()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists, max_leaves=4
)


@pytest.mark.slow
@given(st.data())
def test_any_edit_of_a_case_is_replayed_or_refused(tmp_path_factory, data):
    document = json.loads(data.draw(st.sampled_from([STORED, STORED.with_name("case-2.json")])).read_text())
    *parents, key = (
        data.draw(st.sampled_from([path for path, _ in leaves(document)])).split(".0")[0].split(".")
    )
    place = document
    for parent in parents:
        place = place[parent]
    place[key] = data.draw(
        JSON.filter(lambda value: key != "steps" or not isinstance(value, int | float) or value < 99)
    )
    path = tmp_path_factory.mktemp("edited") / "case.json"
    path.write_text(json.dumps(document))
    try:
        assert gateclock.replay(path, train).verdict != "fail"
    except gateclock.InputError as error:
        assert "\n" not in str(error)


@pytest.mark.slow
def test_fuzzing_finds_groups_and_saves_a_fault(cli, engine_file):
    ended = cli("fuzz", engine_file(IGNORES_LAMBDA_Q), "--seconds", 4, "--seed", 1, "--json")
    assert (ended.code, ended.json["verdict"]) == (1, "fail")
    causes = [failure["cause"] for failure in ended.json["failures"]]
    assert causes.count("the decay of q is missing") == 1
    assert len(ended.json["cases"]) == len(causes)
    assert cli(*shlex.split(ended.json["failures"][0]["replay"])[1:]).code == 1


@pytest.mark.slow
def test_fuzzing_a_correct_function_finds_nothing():
    fuzzed = gateclock.fuzz(train, seconds=6, seed=2)
    assert (fuzzed.verdict, fuzzed.cases) == ("pass", [])
    assert 0 < fuzzed.closest["single-step"] < 1


@pytest.mark.slow
def test_the_shortest_search_meets_every_property_or_is_no_pass():
    fuzzed = gateclock.fuzz(train, seconds=0.01, seed=2)
    assert fuzzed and len(fuzzed.tried) > 10 and all(fuzzed.tried.values())

    def one_step_only(problem, steps):
        if steps > 1:
            raise gateclock.Unsupported("too long")
        return train(problem, steps)

    fuzzed = gateclock.fuzz(one_step_only, seconds=0.01, seed=2)
    assert not fuzzed and fuzzed.verdict == "inconclusive" and fuzzed.tried["single-step"]


@pytest.mark.slow
def test_ctrl_c_keeps_what_was_found(engine_file, tmp_path):
    command = [
        sys.executable,
        "-m",
        "gateclock",
        "fuzz",
        engine_file(IGNORES_LAMBDA_Q),
        "--seconds",
        "100",
        "--json",
    ]
    fuzzing = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE)
    while not list(tmp_path.glob("reports/cases/gated*.json")):
        assert fuzzing.poll() is None
        time.sleep(0.1)
    time.sleep(0.2)
    fuzzing.send_signal(signal.SIGINT)
    result = json.loads(fuzzing.communicate()[0])
    assert (fuzzing.returncode, result["verdict"], result["interrupted"]) == (1, "fail", True)
    assert all((tmp_path / case).exists() for case in result["cases"])


@pytest.mark.slow
def test_fuzzing_on_a_cluster_survives_a_killed_worker(cluster, engine_file, tmp_path):
    killer = threading.Timer(4, cluster.kill_worker)
    killer.start()
    fuzzed = gateclock.fuzz(
        engine_file(IGNORES_LAMBDA_Q), seconds=10, seed=1, scheduler=cluster.address, out=tmp_path
    )
    killer.join()
    assert "the decay of q is missing" in [failure.cause for failure in fuzzed.failures]
    assert sorted(fuzzed.cases) == sorted(map(str, tmp_path.glob("cases/*.json")))
