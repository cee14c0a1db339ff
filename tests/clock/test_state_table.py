"""The CSV of `predict --out`, against an engine that shares no code with it."""

import numpy as np
import polars as pl
import pytest

import gateclock
from gateclock.engines.gated.reduced import reduced


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"task": "dense", "mu": 2, "eta": 0.002}])
def test_the_csv_holds_the_curves_and_the_state(tmp_path, settings):
    steps = 70_011
    found = gateclock.predict("p1", out=tmp_path, steps=steps, **settings)
    assert found.gate_verdict == "certified"  # otherwise correct engines may part
    table = pl.read_csv(tmp_path / "prediction.csv")
    assert {0, 1, found.t_mem, found.t10, found.t50, found.t90, steps} - {None} <= set(table["step"])
    problem = gateclock.problem("p1", **settings)
    for row in table[[0, 1, 300, -1]].iter_rows(named=True):
        trace = reduced(problem, row.pop("step"))
        q, m, z = trace.final.q, trace.final.m, trace.final.z
        g = (1 + np.exp(-problem.beta * z)) ** -problem.p
        expected = [trace.train_risk[-1], trace.heldout_risk[-1], g, z, np.linalg.norm(m), *q]
        assert list(row.values()) == pytest.approx(expected, rel=1e-7, abs=1e-12)


def test_the_csv_replaces_its_own_kind_and_never_a_users_table(tmp_path):
    for steps in 10, 20:
        gateclock.predict("p1", out=tmp_path, steps=steps)
    (tmp_path / "prediction.csv").write_text("id,label")
    with pytest.raises(gateclock.InputError, match="was not written by this release"):
        gateclock.predict("p1", out=tmp_path, steps=10)
    assert (tmp_path / "prediction.csv").read_text() == "id,label"
