"""The checker must catch false claims by the mathematics, so each forgery here has its hash made to match."""

import copy
import json
import math
from decimal import Decimal, localcontext
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gateclock
from gateclock.certificates.gated.checker.claims import check
from gateclock.certificates.gated.records import Box, Inputs, StepSizeCertificate
from gateclock.support.trees import leaves

FORMATS = Path(__file__).parents[1] / "formats"
SMALL = {"n": 5, "k": 2, "q0": 0.25, "z0": -0.1, "eta": 0.01}
RUNS = {
    "zero-risk": {"task": "dense", **SMALL},
    "box": {"task": "sign", "lambda_q": 1e-3, **SMALL},
    "refused": {"eta": 0.1},
    "sharp start": {"mu": 200, "eta": 0.013},
    "semidefinite": {"lambda_m": 0},
    "undecided": {"task": "sign", "lambda_m": 0, **SMALL},
    "ablation": {"gate": "frozen"},
    "clock": {
        "beta": 2,
        "eta": 0.6,
        "lambda_m": 0.02,
        "lambda_z": 0.002,
        "z0": -10,
        "steps": 6000,
        "prove": True,
    },
}
REPORT = "gateclock.check-report"
VERDICTS = "certified", "refused", "undecided", "not-applicable"


@cache
def honest(name):
    return gateclock.certify("p1", **{"steps": 20} | RUNS[name]).certificate.model_dump(mode="json")


def changed(document, path, change):
    document = node = copy.deepcopy(document)
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        node = node[key]
    node[last] = change(node[last]) if callable(change) else change
    return document


def forged(name, changes):
    document = honest(name)
    for path, change in changes.items():
        document = changed(document, path, change)
    return document | {"inputs_sha256": Inputs(**document["inputs"]).sha256()}


def failing(name, changes):
    return {claim.field for claim in check(StepSizeCertificate(**forged(name, changes))) if not claim.holds}


def times(factor):
    def change(text):
        with localcontext(prec=300):
            return str(Decimal(text) * Decimal(factor))

    return change


def saved(folder, *certificates, kind="gateclock.gate-certificate", **rest):
    path = folder / "certificate.json"
    path.write_text(json.dumps({"kind": kind, "version": 1, "certificates": certificates} | rest))
    return path


@pytest.mark.parametrize("name", RUNS)
def test_an_honest_certificate_passes_whatever_its_verdict(name, cli, tmp_path):
    ended = cli("verify", saved(tmp_path, honest(name)), "--json")
    assert (ended.code, ended.json["verdict"]) == (0, "pass")
    assert all(claim["method"] and claim["holds"] for claim in ended.json["certificates"][0]["claims"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["zero-risk", "box"])
def test_every_number_of_the_inputs_matters(name):
    numbers = [
        path for path, leaf in leaves(honest(name)["inputs"]) if isinstance(leaf, float) and path != "eta"
    ]
    assert len(numbers) >= 28
    for path in numbers:
        assert failing(name, {f"inputs.{path}": lambda value: value + 1e-12}), path
    assert failing(name, {"inputs.p": 2})
    assert failing(name, {"inputs.gate": "frozen"}) == {"verdict"}


@pytest.mark.parametrize("name", ["zero-risk", "box"])
def test_eta_is_caught_just_when_it_makes_a_claim_false(name):
    largest = honest(name)["eta_max"]
    assert failing(name, {"inputs.eta": largest}) == set()
    assert failing(name, {"inputs.eta": math.nextafter(largest, 1)}) == {"paper_criterion"}


@pytest.mark.parametrize("name", ["zero-risk", "box"])
@pytest.mark.parametrize("field", ["lambda_max", "start_lambda_max"])
def test_a_bound_is_caught_just_when_it_moves_past_the_truth(name, field):
    up, down = times("1.000000000000000000000001"), times("0.999999999999999999999999")
    assert failing(name, {f"{field}.0": up}) == failing(name, {f"{field}.1": down}) == {field}
    assert failing(name, {f"{field}.0": down, f"{field}.1": up}) == set()


@pytest.mark.parametrize("name", RUNS)
def test_every_other_verdict_is_caught(name):
    for verdict in set(VERDICTS) - {honest(name)["verdict"]}:
        assert failing(name, {"verdict": verdict}) == {"verdict"}


@pytest.mark.parametrize("name", ["zero-risk", "box", "refused", "sharp start", "semidefinite"])
def test_every_other_claim_is_caught(name):
    for field in "paper_criterion", "start_criterion", "unstable", "definite":
        assert field in failing(name, {field: lambda claimed: not claimed})
    for eta_max in lambda eta: 1.03 * eta, 0.0, -1.0:
        assert failing(name, {"eta_max": eta_max}) == {"eta_max"}
    assert "lambda_max" in failing(name, {"fixed_point": None}) or honest(name)["fixed_point"] != "zero-risk"


@pytest.mark.parametrize("name", ["refused", "sharp start", "undecided", "ablation"])
def test_a_consistent_story_of_a_pass_is_caught(name):
    story = {"verdict": "certified", "paper_criterion": True, "start_criterion": True, "unstable": False}
    assert failing(name, story)
    assert failing(name, story | {"fixed_point": "zero-risk", "lambda_max": None, "start_lambda_max": None})


def test_every_part_of_a_box_matters():
    moved = times("1.00000000000000000001")
    changes = [(f"fixed_point.{path}", moved) for path in ("q.0", "q.1", "z", "memory.0", "memory.1")]
    changes += [("fixed_point.radius", radius) for radius in (times("1e-12"), "0", "-1e-40", "0.5", "2")]
    changes += [("fixed_point.curvature", curvature) for curvature in ("0.5", "1000", "0", "-1")]
    changes += [("fixed_point.q", lambda q: q[:1]), ("fixed_point", "zero-risk")]
    assert {path.split(".")[1] for path, _ in changes[:-1]} == set(Box.model_fields)
    for path, change in changes:
        assert "fixed_point" in failing("box", {path: change}), path


@pytest.mark.parametrize(
    "changes",
    [
        {"clock.t90": lambda steps: [step + 1 for step in steps]},
        {"clock.category": "not-delayed"},
        {"inputs.eta": 0.59},
        {"inputs.y_heldout.0": 0.5},
        {"inputs.phi_heldout": None},
    ],
)
def test_a_false_clock_is_caught(changes, tmp_path):
    verification = gateclock.verify(saved(tmp_path, forged("clock", changes)))
    assert "clock" in [claim.field for claim in verification.failures]


def test_a_stale_hash_and_one_bad_certificate_among_good_ones_fail(cli, tmp_path):
    ended = cli("verify", saved(tmp_path, honest("box"), honest("refused") | {"inputs_sha256": "0" * 64}))
    assert ended.code == 1
    assert [line.split()[1] for line in ended.out.splitlines() if line.startswith("FAILS")] == [
        "inputs_sha256"
    ]


@pytest.mark.parametrize("kind", ["gateclock.gate-certificate", REPORT])
def test_a_file_without_certificates_is_no_pass(kind, cli, tmp_path):
    ended = cli(
        "verify",
        saved(tmp_path, kind=kind, **({"gates": [], "verdict": "pass"} if kind == REPORT else {})),
        "--json",
    )
    assert (ended.code, ended.json["verdict"]) == (1, "inconclusive")


@pytest.mark.parametrize("verdict", ["pass", "fail", "inconclusive"])
def test_a_reports_own_verdict_comes_first_and_is_not_hidden_by_a_pass(verdict, cli, tmp_path):
    gates = [{"label": honest("refused")["label"], "verdict": "refused"}]
    path = saved(tmp_path, honest("refused"), kind=REPORT, gates=gates, verdict=verdict)
    ended = cli("verify", path)
    first, second, third, *_, last = ended.out.splitlines()
    assert (ended.code, first) == (0, f"The report's verdict is: {verdict}.")
    assert second.startswith("Rechecked: ")
    assert third.startswith("Not rechecked: the report's verdict, property results")
    assert verdict in last and ("pass" in ended.out.replace("passes", "")) == (verdict == "pass")
    assert cli("verify", path, "--json").json["report_verdict"] == verdict


@pytest.mark.parametrize("verdicts", [["certified"], ["refused", "certified"], []])
def test_a_report_cannot_list_a_verdict_that_no_certificate_earns(verdicts, tmp_path):
    gates = [{"label": honest("refused")["label"], "verdict": verdict} for verdict in verdicts]
    verification = gateclock.verify(
        saved(tmp_path, honest("refused"), kind=REPORT, gates=gates, verdict="pass")
    )
    assert [claim.field for claim in verification.failures] == ["gates"]


def test_a_box_cannot_ask_for_any_precision():
    tiny = {f"fixed_point.{name}": "1e-9999" for name in ("radius", "curvature")}
    far = {"fixed_point.z": "9999", "fixed_point.q.0": "1e9999", "inputs.p": 512}
    assert "fixed_point" in failing("box", tiny | far)


def test_many_rules_of_far_apart_sizes_are_refused_at_once(cli, tmp_path):
    zeros = [0.0] * 1024
    inputs = {"phi_train": [[1e-300, 1e300] * 512], "theta": zeros, "start": {"q": zeros, "m": [0], "z": 0}}
    path = saved(tmp_path, changed(honest("refused"), "inputs", lambda old: old | inputs))
    assert "binary exponents of phi_train" in cli("verify", path).refusal()


def test_version_1_still_verifies_as_the_two_point_claim_that_it_is():
    verification = gateclock.verify(FORMATS / "gate-certificate-1.json")
    assert verification.verdict == "pass"
    assert [c.claimed_verdict for c in verification.certificates] == ["refused", "certified"]
    assert "at two points only" in str(verification) and "Not rechecked: the path" in str(verification)


def test_the_sample_of_version_2_verifies_and_shows_its_step():
    verification = gateclock.verify(FORMATS / "gate-certificate-2.json")
    assert verification.verdict == "pass"
    assert [c.claimed_verdict for c in verification.certificates] == ["refused", "certified"]
    assert "certified at eta = 0.9 for 20,000 steps" in str(verification)


def test_a_label_cannot_forge_a_line_or_drive_the_terminal(cli, tmp_path):
    out = cli("verify", saved(tmp_path, honest("refused") | {"label": "\x1b[2J\npass: [bold]"})).out
    assert out.splitlines()[0].startswith("\\x1b[2J pass: [bold]")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:-9], "not whole JSON"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "upgrade"),
        (lambda text: text.replace('"version": 1', '"version": 1, "verdict": "certified"'), "verdict"),
        (lambda text: text.replace('"version": 2', '"version": 1'), "no claim about the path"),
        (lambda text: text.replace("gate-certificate", "sweep"), "kind"),
        (lambda text: text.replace('"eta": 0.1', '"eta": 1e999'), "inputs.eta"),
        (lambda text: text.replace('"m": [0.0]', '"m": [0.0, 0.0]'), "start.m must have 1"),
        (lambda text: text.replace('"theta": [1.0]', '"theta": []'), "theta"),
        (lambda text: text.replace('["64.5', '["1e99999999964.5'), "lambda_max"),
    ],
)
def test_a_malformed_file_is_refused_in_one_line(change, cause, cli, tmp_path):
    path = saved(tmp_path, honest("refused"))
    path.write_text(change(path.read_text()))
    assert cause in cli("verify", path).refusal()


@pytest.mark.slow
@settings(max_examples=120)
@given(st.data())
def test_any_one_change_gives_a_verdict_or_an_input_error(tmp_path_factory, data):
    document = honest(data.draw(st.sampled_from(["box", "refused", "undecided"])))
    path = data.draw(st.sampled_from([path for path, _ in leaves(document)]))
    path = path.rsplit(".", data.draw(st.integers(0, 1)))[0]
    odd = st.sampled_from([None, True, [], {}, [[]], "0", "-1e300", "1e-9999", "9e9999", "\ud800", 10**400])
    value = data.draw(odd | st.floats(allow_nan=False, allow_infinity=False) | st.integers(-2, 600))
    try:
        result = gateclock.verify(saved(tmp_path_factory.getbasetemp(), changed(document, path, value)))
    except gateclock.InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert str(result).splitlines()[-1].startswith(result.verdict)


def test_verifying_loads_none_of_the_provers_arithmetic(python, tmp_path):
    path = saved(tmp_path, honest("box"), honest("zero-risk"), honest("clock"))
    ended = python("-X", "importtime", "-m", "gateclock", "verify", path)
    loaded = {line.rpartition("|")[2].strip() for line in ended.err.splitlines()}
    assert ended.code == 0
    assert "gateclock.certificates.gated.checker.inertia" in loaded
    assert not loaded & {"torch", "numba", "mpmath", "sympy", "gateclock.certificates.gated.integers"}
