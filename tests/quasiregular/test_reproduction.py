"""`gateclock reproduce quasiregular`, on runs cut short."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gateclock import InputError
from gateclock.quasiregular import Experiment, depth, paper, reproducing, runs

SAMPLE = Path(__file__).parents[1] / "formats" / "quasiregular-run-1.json"
SMALL = {"main": Experiment(n=8, h=50, widths=(3, 2))}
KEYS = {"main", "f1", "f2", "f3", "control", "0.025", "0.05", "0.1", "0.15", "0.2", "0.3", "0.4"}
EPOCHS = 75


def test_a_cluster_that_loses_a_worker_gives_every_run_once_and_the_command_resumes(
    cli, cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr(reproducing, "EPOCHS", EPOCHS)
    written, write = [], runs.write_text

    def write_and_kill(path, text, **options):
        write(path, text, **options)
        written.append(path.name)
        if len(written) == 5:
            cluster.kill_worker()

    monkeypatch.setattr(runs, "write_text", write_and_kill)
    first = cli("reproduce", "quasiregular", "--seeds", 2, "--scheduler", cluster.address, "--json")
    assert first.code == 0 and set(first.json["depth"]) == KEYS
    assert len(written) == len(set(written)) == first.json["trained"] == 24

    out = tmp_path / "reports"
    offsets = [runs.train(runs.Job(Experiment(prevalence=0.05), seed, EPOCHS)).offset for seed in (0, 1)]
    assert first.json["depth"]["0.05"] == depth(offsets).depth
    with (out / "quasiregular-curves.csv").open() as file:
        column = [float(row["offset"]) for row in csv.DictReader(file) if row["condition"] == "0.05"]
    assert column == pytest.approx(np.mean(offsets, axis=0), rel=1e-6)
    assert len(list(out.glob("*.png"))) == (out / "quasiregular.html").read_text().count("<img") == 4

    files = sorted((out / "quasiregular-runs").iterdir())
    lost, before = files[3].read_bytes(), [path.stat().st_mtime_ns for path in files[4:]]
    files[3].unlink()
    monkeypatch.setattr(reproducing, "figures", lambda *_: [])
    again = cli("reproduce", "quasiregular", "--seeds", 2)
    assert "24 runs of 75 epochs, 1 trained now" in again.out
    assert "We do not match the paper: D of main is" in again.out
    assert files[3].read_bytes() == lost and [path.stat().st_mtime_ns for path in files[4:]] == before
    assert json.loads((out / "quasiregular.json").read_text())["depth"] == first.json["depth"]


def test_a_stored_run_of_format_1_opens(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "main-seed0.json")
    curves, trained = runs.curves_of(SMALL, [0], 3, tmp_path)
    assert trained == 0
    assert curves["main"]["offset"][0] == pytest.approx(
        runs.train(runs.Job(SMALL["main"], 0, 3)).offset, rel=1e-5
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "not whole JSON"),
        (lambda text: text.replace('"seed":0', '"seed":7'), "has seed = 7, not 0"),
        (lambda text: text.replace('"offset":[', '"offset":[1,'), "5 values of offset, not 4"),
        (lambda text: text.replace('"offset":[', '"offset":[null,'), "offset.0"),
        (lambda text: text.replace('"version":1', '"version":2'), "upgrade gateclock"),
    ],
)
def test_a_damaged_or_foreign_run_is_refused_and_kept(tmp_path, damage, message):
    path, text = tmp_path / "main-seed0.json", damage(SAMPLE.read_text())
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        runs.curves_of(SMALL, [0], 3, tmp_path)
    assert path.read_text() == text


@pytest.mark.parametrize(("seeds", "message"), [(0, "at least 1"), (10**6, "above the limit")])
def test_bad_seed_counts(cli, seeds, message):
    assert message in cli("reproduce", "quasiregular", "--seeds", seeds).refusal()


def falls(*depths):
    return np.array([np.repeat([fall, 0.0], 100) for fall in depths])


def test_a_depth_matches_only_within_sampling_error():
    spread = np.linspace(-0.05, 0.05, 20)
    assert paper.finding("f2", falls(*(0.345 + spread)), 0).match == "matches"
    assert paper.finding("f2", falls(*(0.33 + spread)), 0).match == "differs"
    assert paper.finding("f2", falls(0.356), 0).match == "undecided"
    assert paper.finding("f1", falls(0.1, 0.2), 0).match is None


def test_claims_follow_the_curves():
    def verdicts(offset_of, errors):
        curves = {
            name: {"offset": offset_of(name)[None], "exceptional_risk": errors, "regular_risk": 1 / errors}
            for name in paper.CONDITIONS
        }
        findings = {name: paper.finding(name, curve["offset"], 0) for name, curve in curves.items()}
        return {claim.holds for claim in paper.claims(curves, findings)}

    def as_reported(name):
        return np.repeat([0.6, 0.6 if name == "f3" else paper.PREVALENCES.get(name, 0.4), 0.8], 100)

    assert verdicts(as_reported, np.repeat([[1.0, 3, 1]], 100, axis=1)) == {True}
    assert verdicts(lambda name: np.repeat([0.4, 0.1, 0.1], 100), np.ones((1, 300))) == {False}
