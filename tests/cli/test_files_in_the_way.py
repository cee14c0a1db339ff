"""A command replaces its own earlier pictures, pages and tables, and never a user's file of the same name."""

import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from gateclock.studies.gated import predicting, running
from gateclock.studies.gated.reproduction import statements
from gateclock.studies.gated.sweeps import sweeping
from gateclock.studies.logs import classifying
from gateclock.studies.quasiregular import reproducing

SAMPLES = Path(__file__).parents[1] / "formats"
SWEEP = "sweep dev --vary beta=12:16:3 --vary lambda_z=0,0.04 --set steps=17000"


def users_file(path):
    """A picture is a real one of matplotlib's, as gateclock's are. Returns the file's bytes."""
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".png":
        Figure(figsize=(1, 1)).savefig(path)
    else:
        path.write_text("my notes on gateclock\n")
    return path.read_bytes()


@pytest.mark.parametrize(
    ("command", "name", "module", "work"),
    [
        ("predict p1", "prediction.png", predicting, "predict_labelled"),
        ("run p1 --engine reduced", "run.png", running, "predict_labelled"),
        ("classify log.csv", "classification.png", classifying, "sheets"),
        ("reproduce gate-clock", "gate-clock.html", statements, "predictions"),
        *(
            ("reproduce quasiregular", f"quasiregular{ending}", reproducing, "curves_of")
            for ending in ("-u-shape.png", ".html", ".json", "-curves.csv")
        ),
    ],
)
def test_a_users_file_is_refused_before_the_work(cli, tmp_path, monkeypatch, command, name, module, work):
    monkeypatch.delattr(module, work)
    before = users_file(tmp_path / "out" / name)
    assert f"out/{name} was not written by this release" in cli(*command.split(), "--out", "out").refusal()
    assert (tmp_path / "out" / name).read_bytes() == before


@pytest.mark.slow
def test_an_earlier_picture_of_gateclocks_is_replaced(cli, tmp_path):
    pictures = []
    for steps in 10, 20:
        assert cli("predict", "p1", "--set", f"steps={steps}", "--out", ".").code == 0
        pictures.append((tmp_path / "prediction.png").read_bytes())
    assert pictures[0] != pictures[1]


def test_an_unfinished_sweep_refuses_a_users_picture_before_the_work(cli, tmp_path, monkeypatch):
    monkeypatch.delattr(sweeping, "compute")
    picture = shutil.copytree(SAMPLES / "sweep-1-killed", tmp_path / "sweep") / "sweep.png"
    before = users_file(picture)
    assert "sweep.png" in cli(*SWEEP.split()).refusal() and picture.read_bytes() == before


def test_a_finished_sweep_opens_and_keeps_whatever_picture_it_has(cli, tmp_path):
    picture = shutil.copytree(SAMPLES / "sweep-1-finished", tmp_path / "sweep") / "sweep.png"
    before = users_file(picture)
    assert cli(*SWEEP.split()).code == 0 and picture.read_bytes() == before
