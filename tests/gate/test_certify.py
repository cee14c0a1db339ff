import json

import numpy as np
import pytest
from jinja2 import Environment, PackageLoader, StrictUndefined

import gateclock
from gateclock.models import limits


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        (["p1"], "certified"),
        (["dev"], "refused"),
        (["p1", "--set", "task=sign", "--set", "lambda_m=0"], "undecided"),
        (["p1", "--set", "gate=frozen", "--prove"], "not-applicable"),
    ],
)
def test_only_certified_exits_zero_and_each_file_verifies(cli, arguments, verdict):
    ended = cli("certify", *arguments, "--json", "--out", "proofs")
    assert (ended.code, ended.json["verdict"]) == (int(verdict != "certified"), verdict)
    assert {"lambda_max", "eta_max", "kind", "version"} <= ended.json.keys()
    assert ("proved" in ended.json) == ("--prove" in arguments)
    assert cli("verify", "proofs/certificate.json").code == 0
    assert f": {verdict}: " in cli("certify", *arguments).out


def test_the_development_point_is_refused_and_its_times_are_still_proved(cli):
    ended = cli("certify", "dev", "--prove", "--set", "steps=14000", "--json")
    times = {name: ended.json["proved"][name] for name in ("t_mem", "t10", "t50", "t90")}
    assert (ended.code, ended.json["verdict"]) == (1, "refused")
    assert times == {"t_mem": [23, 23], "t10": [10089, 10089], "t50": [12682, 12682], "t90": [12985, 12985]}


def test_nothing_is_written_unasked_and_a_new_certificate_replaces_the_old(cli, tmp_path):
    cli("certify", "p1")
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "certificate.html").write_text("an earlier check's pass")
    for run in "p1", "dev":
        cli("certify", run, "--out", ".")
    assert [path.name for path in tmp_path.iterdir()] == ["certificate.json"]
    document = json.loads((tmp_path / "certificate.json").read_text())
    assert (document["kind"], document["certificates"][0]["label"]) == ("gateclock.gate-certificate", "dev")


def test_a_result_is_true_only_where_its_command_exits_zero():
    assert gateclock.certify("p1") and gateclock.predict("dev")
    assert not gateclock.certify("dev") and not gateclock.run("dev", "reduced")


def test_a_problem_and_its_run_get_one_certificate():
    by_run, by_problem = gateclock.certify("p2", beta=7), gateclock.certify(gateclock.problem("p2", beta=7))
    assert by_run.to_json() | {"label": "problem"} == by_problem.to_json()


def test_bad_input_is_one_line(cli, tmp_path):
    assert "unknown key 'out'" in cli("certify", "p1", "--set", "out=x").refusal()
    (tmp_path / "file").touch()
    assert "cannot write" in cli("certify", "p1", "--out", "file").refusal()
    many = np.ones((1, limits.MAX_CERTIFIED_RULES + 1))
    np.savez(tmp_path / "wide.npz", phi_train=many, phi_heldout=many, theta=many[0])
    assert "above the limit" in cli("certify", "p1", "--set", "task=wide.npz").refusal()


@pytest.mark.parametrize("keys", [{}, {"eta": 0.1}, {"task": "sign", "lambda_m": 0}, {"gate": "frozen"}])
def test_the_page_shows_each_verdict_and_keeps_the_label_as_text(keys):
    certificate = gateclock.certify("p1", **keys).certificate.model_copy(update={"label": "<b>x"})
    pages = Environment(
        loader=PackageLoader("gateclock.pages", "."), autoescape=True, undefined=StrictUndefined
    )
    page = pages.get_template("gate.html").module.certificate(certificate)
    assert "&lt;b&gt;x" in page
    assert f">{certificate.verdict}<" in page
    assert all(bound in page for bound in certificate.lambda_max or ())
