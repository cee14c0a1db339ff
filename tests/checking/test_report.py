"""certificate.json against its published schema, and certificate.html in a real browser."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from catalogue.plain import train
from checking import schema

import gateclock
from gateclock.properties.gated.model import MODEL
from gateclock.report.result import Report
from gateclock.support.files import read_record

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs/certificate.schema.json").read_text())
HOSTILE = "<script>document.title='ran'</script>\x1b[2J"


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """The folder and report of an engine with an awkward name that fails one property."""

    def engine(problem, steps):
        if steps > 5000:
            raise gateclock.Unsupported("too long")
        if problem.n == 257:
            raise ValueError(HOSTILE)
        return train(problem, steps)

    engine.__name__ = HOSTILE
    model = replace(
        MODEL, properties=[prop for prop in MODEL.properties if prop.name in ("named-runs", "span")]
    )
    folder = tmp_path_factory.mktemp("report")
    return folder, gateclock.check(engine, model=model, out=folder, explain=False)


def test_the_published_schema_is_current():
    assert schema.SCHEMA == SCHEMA, "run `make schema`"


@pytest.mark.slow
def test_the_report_follows_its_schema_and_its_certificates_verify(failed):
    folder, report = failed
    document = json.loads((folder / "certificate.json").read_text())
    jsonschema.validate(document, SCHEMA)
    assert document == report.to_json()
    assert not report
    assert {gate.label: gate.verdict for gate in report.gates}["dev on scalar"] == "refused"
    # Following every named run again would take most of a minute, so only the two short ones are kept.
    short = [at for at, gate in enumerate(report.gates) if gate.label.startswith(("quick", "dev"))]
    kept = {key: [document[key][at] for at in short] for key in ("gates", "certificates")}
    (folder / "short.json").write_text(json.dumps(document | kept))
    verification = gateclock.verify(folder / "short.json")
    assert (verification.verdict, verification.report_verdict, len(short)) == ("pass", "fail", 2)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"verdict": "fine"}, SCHEMA)


@pytest.mark.parametrize("version", [1, 2])
def test_the_stored_report_still_opens(version):
    path = ROOT / f"tests/formats/check-report-{version}.json"
    assert read_record(path, Report).failures[0].property == "single-step"
    assert "phi_train=[[1]]" in str(read_record(path, Report))
    assert gateclock.verify(path).to_json()["verdict"] == "pass"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser(failed, tmp_path):
    page = failed[0] / "certificate.html"
    # The page forbids scripts, so a second one measures it through a frame.
    (tmp_path / "probe.html").write_text(f"""
        <iframe src="{page.as_uri()}" width="1100" height="700" onload="
          const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
          document.body.textContent = 'BEGIN' + JSON.stringify({{
            verdict: page.querySelector('#verdict h1').textContent,
            verdictBottom: page.querySelector('#verdict').getBoundingClientRect().bottom,
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            scripts: all('script').length,
            pictures: all('img').map((img) => img.naturalWidth > 0 && img.src.startsWith('data:')),
            mathHeight: page.querySelector('math').getBoundingClientRect().height,
            namesAsText: page.body.textContent.includes('script>document.title'),
          }}) + 'END'"></iframe>""")
    flags = (
        "--headless --disable-gpu --disable-background-networking --disable-component-update --no-first-run"
    )
    command = [
        "chromium",
        *flags.split(),
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + ["--dump-dom", (tmp_path / "probe.html").as_uri()]
    output = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(output.rpartition("BEGIN")[2].partition("END")[0])
    assert seen.pop("verdictBottom") < 300
    assert seen.pop("mathHeight") > 40
    assert seen == {"verdict": "FAIL", "overflow": 0, "scripts": 0, "pictures": [True], "namesAsText": True}
