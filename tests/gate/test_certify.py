import json
import os
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gateclock
from gateclock.checking.engine_under_test import Target
from gateclock.checking.job import Job
from gateclock.properties.gated.model import MODEL
from gateclock.properties.gated.named_runs import PROOFS
from gateclock.report.from_outcomes import assemble
from gateclock.report.page_and_json import write_report
from gateclock.report.records import StepOutcome
from gateclock.studies.gated import certifying
from gateclock.support import limits

FORMATS = Path(__file__).parents[1] / "formats"
SHORT = "--set", "steps=100"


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
    arguments = [*arguments, *SHORT]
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


def test_nothing_is_written_unasked_and_a_runs_new_certificate_replaces_its_old_one(cli, tmp_path):
    cli("certify", "p1", *SHORT)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "certificate.html").write_text("my own page")
    for more in [], [], ["--prove"], ["--prove"]:
        assert cli("certify", "p1", *SHORT, *more, "--out", ".").code == 0
    assert (tmp_path / "certificate.html").read_text() == "my own page"
    assert json.loads((tmp_path / "certificate.json").read_text())["certificates"][0]["clock"]


@pytest.mark.parametrize(
    "earlier",
    [
        b"my own notes",
        b"",
        b'{"kind": "gateclock.gate-certificate", "version": 99}',
        (FORMATS / "check-report-1.json").read_bytes(),
        (FORMATS / "gate-certificate-1.json").read_bytes(),
        {"beta": 12},
        {"steps": 101},
        {"prove": True},
    ],
    ids=lambda earlier: str(earlier)[:40],
)
def test_any_other_file_is_kept_and_no_work_is_done(earlier, cli, tmp_path, monkeypatch):
    path = tmp_path / "certificate.json"
    if isinstance(earlier, bytes):
        path.write_bytes(earlier)
    else:
        gateclock.certify("p1", out=tmp_path, **{"steps": 100} | earlier)
    before = path.read_bytes()
    monkeypatch.delattr(certifying, "certify_problem")
    assert "choose another folder" in cli("certify", "p1", *SHORT, "--out", ".").refusal()
    assert path.read_bytes() == before


def test_a_file_that_appears_during_the_proof_is_kept(tmp_path, monkeypatch):
    def slowly(*arguments, prover=certifying.certify_problem, **keys):
        (tmp_path / "certificate.json").write_text("mine")
        return prover(*arguments, **keys)

    monkeypatch.setattr(certifying, "certify_problem", slowly)
    with pytest.raises(gateclock.InputError, match="choose another folder"):
        gateclock.certify("p1", steps=100, out=tmp_path)
    assert (tmp_path / "certificate.json").read_text() == "mine"


@pytest.mark.parametrize("keys", [{"k": 26}, {"k": 13, "prove": True}])
def test_a_task_past_the_limit_is_refused_before_it_is_made(keys):
    tracemalloc.start()
    with pytest.raises(gateclock.InputError, match="above the limit"):
        gateclock.certify("p1", task="dense", n=1_000_000, **keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # the training features alone are over 100 MB


def test_an_archive_past_the_limit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    rows = np.ones((30, 2))
    np.savez(tmp_path / "task.npz", phi_train=rows, phi_heldout=rows, theta=rows[0])
    monkeypatch.setattr(limits, "MAX_CERTIFIED_ENTRIES", 100)
    assert gateclock.certify("p1", task=tmp_path / "task.npz", steps=0).verdict
    monkeypatch.delattr(np.lib.format, "read_array")
    with pytest.raises(gateclock.InputError, match="above the limit"):
        gateclock.certify("p1", task=tmp_path / "task.npz", steps=0, prove=True)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["gmpy", "python"])
def test_the_gate_works_on_either_of_mpmaths_integer_types(backend, python):
    code = (
        "import gateclock, mpmath.libmp\n"
        "gateclock.certify('p1', lambda_q=1e-3, steps=100, out='.')\n"
        "print(mpmath.libmp.BACKEND, gateclock.verify('certificate.json').verdict)"
    )
    environment = {name: value for name, value in os.environ.items() if name != "MPMATH_NOGMPY"}
    environment |= {"MPMATH_NOGMPY": "1"} if backend == "python" else {}
    assert python("-c", code, env=environment).out.split() == [backend, "pass"]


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
def test_the_page_shows_each_verdict_and_keeps_the_label_as_text(keys, tmp_path):
    certificate = gateclock.certify("p1", steps=100, **keys).certificate.model_copy(update={"label": "<b>x"})
    proofs = replace(PROOFS, identities=list, expected={"<b>x": "certified"}, certify=lambda *_: certificate)
    with Job([Target("reduced", replace(MODEL, proofs=proofs), None, None)], seed=0, out=None) as job:
        # As under xdist, where an outcome travels as JSON.
        outcome = StepOutcome.model_validate_json(job.steps[1].run().model_dump_json())
    report = assemble(job.plan, [outcome])
    assert report.to_json()["certificates"] == [certificate.model_dump(mode="json")]
    write_report(tmp_path, report)
    page = (tmp_path / "certificate.html").read_text()
    assert "<b>x" not in page
    assert "&lt;b&gt;x" in page
    assert f">{certificate.verdict}<" in page
    assert all(bound in page for bound in certificate.lambda_max or ())
