"""`gateclock reproduce quasiregular`, on runs cut short."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gateclock import InputError
from gateclock.models.quasiregular.problem import CURVES
from gateclock.quasiregular import Experiment, depth
from gateclock.studies.quasiregular import paper, reproducing, runs
from gateclock.support.files import locked

SAMPLE = Path(__file__).parents[1] / "formats" / "quasiregular-run-1.json"
SMALL = {"main": Experiment(n=8, h=50, widths=(3, 2))}
KEYS = {"main", "f1", "f2", "f3", "control", "0.025", "0.05", "0.1", "0.15", "0.2", "0.3", "0.4"}
KEYS |= {"control-f1", "control-f2", "control-f3"}
EPOCHS = 75


@pytest.mark.slow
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
    assert len(written) == len(set(written)) == first.json["trained"] == 30

    out = tmp_path / "reports"
    offsets = [runs.train(runs.SeedJob(Experiment(prevalence=0.05), seed, EPOCHS)).offset for seed in (0, 1)]
    assert first.json["depth"]["0.05"] == depth(offsets).depth
    assert first.json["per_seed_depth"]["0.05"] == pytest.approx(np.mean([depth(o).depth for o in offsets]))
    with (out / "quasiregular-curves.csv").open() as file:
        column = [float(row["offset"]) for row in csv.DictReader(file) if row["condition"] == "0.05"]
    assert column == pytest.approx(np.mean(offsets, axis=0), rel=1e-6)
    assert len(list(out.glob("*.png"))) == (out / "quasiregular.html").read_text().count("<img") == 4

    files = sorted((out / "quasiregular-runs").iterdir())
    lost, before = files[3].read_bytes(), [path.stat().st_mtime_ns for path in files[4:]]
    files[3].unlink()
    monkeypatch.setattr(reproducing, "figures", lambda *_: [])
    again = cli("reproduce", "quasiregular", "--seeds", 2)
    assert "30 runs of 75 epochs, 1 trained now" in again.out
    assert "We do not match the paper: D of main is" in again.out
    assert files[3].read_bytes() == lost and [path.stat().st_mtime_ns for path in files[4:]] == before
    assert json.loads((out / "quasiregular.json").read_text())["depth"] == first.json["depth"]


def test_a_stored_run_of_format_1_opens(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "main-seed0.json")
    curves, trained = runs.curves_of(SMALL, [0], 3, tmp_path)
    assert trained == 0
    assert curves["main"]["offset"][0] == pytest.approx(
        runs.train(runs.SeedJob(SMALL["main"], 0, 3)).offset, rel=1e-5
    )


COUNTED = Experiment(prevalence=0.4, draw="count", n=20, h=50, widths=(3, 2))
DRAWN = replace(COUNTED, draw="probability")
PREVALENCE_SAMPLES = [
    (SAMPLE.with_name("quasiregular-run-1-prevalence.json"), "0.4-seed0.json", COUNTED, DRAWN),
    (SAMPLE.with_name("quasiregular-run-2.json"), "0.4-probability-seed0.json", DRAWN, COUNTED),
]


@pytest.mark.slow
@pytest.mark.parametrize(("sample", "name", "own", "other"), PREVALENCE_SAMPLES)
def test_a_stored_prevalence_serves_its_own_draw_and_never_the_other(tmp_path, sample, name, own, other):
    def risks(experiment):
        curves, trained = runs.curves_of({"0.4": experiment}, [0], 3, tmp_path)
        return list(curves["0.4"]["train_risk"][0]), trained

    shutil.copy(sample, tmp_path / name)
    stored = json.loads(sample.read_text())["train_risk"]
    assert runs.read_run(sample).settings["draw"] == own.draw
    assert runs.train(runs.SeedJob(own, 0, 3)).train_risk == pytest.approx(stored, rel=1e-5)

    beside = tmp_path / runs.SeedJob(other, 0, 3).file_name("0.4")
    fresh, trained = risks(other)
    assert trained == 1 and fresh != pytest.approx(stored, rel=1e-3)
    assert risks(own) == (stored, 0) and (tmp_path / name).read_bytes() == sample.read_bytes()

    shutil.copy(sample, beside)
    with pytest.raises(InputError, match=f"has draw = '{own.draw}', not '{other.draw}'"):
        risks(other)


def test_the_draw_reaches_the_runs_and_each_control_is_its_regularitys(cli, monkeypatch):
    asked = {}

    def curves_of(experiments, *_, **__):
        asked.update(experiments)
        # Each regularity has a fall of its own, and its exceptions add 0.01 to that.
        size = {"main": 0.1, "f1": 0.2, "f2": 0.3, "f3": 0.0}
        return {
            name: dict.fromkeys(CURVES, 1 + falls(*[size[e.regularity] + 0.01 * bool(e.c)] * 2))
            for name, e in experiments.items()
        }, 0

    monkeypatch.setenv("COLUMNS", "110")  # so that no row of the table wraps
    monkeypatch.setattr(reproducing, "curves_of", curves_of)
    monkeypatch.setattr(reproducing, "figures", lambda *_: [])
    text = " ".join(cli("reproduce", "quasiregular", "--seeds", 2, "--draw", "count").out.split())
    assert {asked[name].draw for name in paper.PREVALENCES} == {"count"} and "an exact count" in text
    assert "D = 0.100 for main, 0.200 for f1, 0.300 for f2. So" in text
    assert "D = 0.010 for main, 0.010 for f1, 0.010 for f2." in text
    assert "f3 less control 0.010 0.000 0.010" in text


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "not whole JSON"),
        (lambda text: text.replace('"seed":0', '"seed":7'), "has seed = 7, not 0"),
        (lambda text: text.replace('"offset":[', '"offset":[1,'), "5 values of offset, not 4"),
        (lambda text: text.replace('"offset":[', '"offset":[null,'), "offset.0"),
        (lambda text: text.replace('"version":1', '"version":3'), "upgrade gateclock"),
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


def test_each_order_of_averaging_is_compared_on_its_own():
    # The two seeds dip by 0.356 at different times, so their mean dips by half of that.
    dips = -0.356 * np.repeat([[0, 1, 0, 0, 0], [0, 0, 0, 1, 0]] * 10, 100, axis=1)
    found = paper.finding("f2", dips, 0)
    assert (found.ours.depth, found.per_seed.depth) == pytest.approx((0.178, 0.356))
    assert (found.match, found.per_seed.match) == ("differs", "matches")
    result = reproducing.QuasiregularReproduction(
        range(20), 499, "probability", 0, {"f2": found}, [], {}, Path()
    )
    assert result.differences == ["D of f2 is 0.178 (mean curve), not 0.356"]
    assert result.rows()[0][-1] == "per seed"


def claims_of(offset_of, errors):
    curves = {
        name: {"offset": offset_of(name)[None], "exceptional_risk": errors, "regular_risk": 1 / errors}
        for name in paper.conditions()
    }
    findings = {name: paper.finding(name, curve["offset"], 0) for name, curve in curves.items()}
    return paper.claims(curves, findings)


def as_reported(name):
    return np.repeat([0.6, 0.6 if name == "f3" else paper.PREVALENCES.get(name, 0.4), 0.8], 100)


def errors_from(start, early):
    """Errors that fall to 1, triple with the offset's fall, and end far below their first low."""
    return np.repeat([[start, early, 1, 3, 0.1]], [1, 20, 79, 100, 100], axis=1)


@pytest.mark.parametrize(
    ("start", "early", "expected"),
    [(1.2, 1.7, [(False, "1.20"), (True, "1.70")]), (1.6, 2.5, [(True, "1.60"), (False, "2.50")])],
)
def test_the_errors_first_fall_is_measured_from_both_starts(start, early, expected):
    claims = claims_of(as_reported, errors_from(start, early))
    assert [(claim.holds, claim.seen) for claim in claims if "first falls" in claim.statement] == expected


def test_claims_follow_the_curves():
    assert all(claim.holds for claim in claims_of(as_reported, errors_from(1.6, 1.9)))
    flat = claims_of(lambda name: np.repeat([0.4, 0.1, 0.1], 100), np.ones((1, 300)))
    assert not any(claim.holds for claim in flat)


def test_two_commands_do_not_train_into_one_folder(cli, tmp_path, monkeypatch):
    monkeypatch.delattr(reproducing, "curves_of")
    with locked(tmp_path / "reports"):
        assert "another gateclock command" in cli("reproduce", "quasiregular").refusal()
