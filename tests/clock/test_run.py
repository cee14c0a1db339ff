"""`run`, and the chunked training under it, with sound engines and broken ones."""

from dataclasses import replace

import numpy as np
import pytest

import gateclock
from gateclock.engines.gated.modal import modal
from gateclock.models.gated.tasks import scalar
from gateclock.studies.gated.chunked_training import ChunkedTrainer, EngineError
from gateclock.studies.gated.registry.batches import RegistryBatch, train_chunk
from gateclock.studies.gated.running import differences

SHORT = {"steps": 82_000}


def sound(problem, steps):
    return modal(problem, steps)


def hasty(problem, steps):
    return modal(replace(problem, eta=problem.eta * 1.0001), steps)


def forgetful(problem, steps):
    return modal(replace(problem, start=replace(problem.start, m=np.zeros(problem.n))), steps)


def fresh_only(problem, steps):
    if problem.start.m.any():
        raise gateclock.Unsupported("m0 must be 0")
    return modal(problem, steps)


def never_called(problem, steps):
    pytest.fail("the engine was called")


def engine_file(folder, body):
    head = "import gateclock\nfrom gateclock.engines.gated.modal import modal\n"
    (folder / "mine.py").write_text(f"{head}def train(problem, steps):\n    {body}\n")
    return "mine.py:train"


@pytest.mark.slow
def test_an_independent_engine_lands_on_the_predicted_steps(python, tmp_path):
    options = "--engine", "reduced", "--set", "steps=82000", "--json", "--out", "plots"
    ended = python("-m", "gateclock", "run", "p1", *options)
    found = ended.json
    assert (ended.code, found["verdict"], found["notes"]) == (0, "agrees", [])
    assert found["observed"]["category"] == "genuine"
    assert found["predicted"]["t90"] == found["observed"]["t90"] == 64919
    assert "training with reduced" in ended.err
    assert (tmp_path / "plots/run.png").exists()


@pytest.mark.slow
def test_a_step_size_off_by_a_ten_thousandth_differs(cli, tmp_path):
    engine = engine_file(
        tmp_path, "return modal(gateclock.Problem(**vars(problem) | {'eta': .020002}), steps)"
    )
    ended = cli("run", "p1", "--engine", engine)
    assert ended.code == 1
    assert ended.out.startswith("differs: in T10, T50, T90")
    assert gateclock.run("p1", hasty, **SHORT).gaps["t90"] < -2


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"t90": 64921, "t10": 50446}, []),
        ({"t90": 64922}, ["T90"]),
        ({"t_mem": 115}, ["t_mem"]),
        ({"t90": None}, ["T90"]),
        ({"category": "test-relapse"}, ["category"]),
    ],
)
def test_the_tolerance_is_two_steps_and_the_category_is_exact(change, found):
    predicted = gateclock.predict("p1")
    assert differences(predicted, replace(predicted, **change)) == found


@pytest.mark.parametrize(("keys", "why"), [({"eta": 0.1}, "above 1.5"), ({"gate": "frozen"}, "not gradient")])
def test_only_a_certified_run_is_trained(keys, why):
    engine = gateclock.declare(supports="frozen")(lambda problem, steps: never_called(problem, steps))
    result = gateclock.run("p1", engine, **keys)
    assert (result.verdict, result.observed) == ("not-trained", None)
    assert why in str(result)


@pytest.mark.slow
def test_no_gate_trains_a_refused_run(cli):
    refused = cli("run", "dev", "--engine", "modal", "--json")
    assert (refused.code, refused.json["observed"], refused.json["predicted"]["t90"]) == (1, None, 12985)
    forced = cli("run", "dev", "--engine", "reduced", "--no-gate", "--set", "steps=17000", "--json")
    assert (forced.code, forced.json["observed"]["t90"]) == (0, 12985)


def test_the_predictor_cannot_agree_with_itself():
    result = gateclock.run("p1", "modal", **SHORT)
    assert (result.verdict, bool(result), result.gaps["t90"]) == ("inconclusive", False, 0)
    assert "same engine" in result.notes[0]


@pytest.mark.parametrize(
    ("claims", "keys", "message"),
    [
        ({}, {"gate": "decay-only"}, "does not claim the decay-only gate"),
        ({"excludes": "out-of-span"}, {"task": "sign"}, "excludes out-of-span"),
        ({"only": {"p = 2": lambda problem, steps: problem.p == 2}}, {}, "claims only p = 2"),
    ],
)
def test_an_engine_is_given_only_what_it_claims(claims, keys, message):
    engine = gateclock.declare(**claims)(lambda problem, steps: never_called(problem, steps))
    with pytest.raises(EngineError, match=message):
        gateclock.run("p1", engine, no_gate=True, **keys)


def test_a_float32_engine_that_differs_is_told_why():
    engine = gateclock.declare(precision="float32")(lambda problem, steps: hasty(problem, steps))
    assert "float32" in gateclock.run("p1", engine, **SHORT).notes[0]


def test_an_engine_that_drops_the_start_is_told_so():
    result = gateclock.run("p1", forgetful, **SHORT)
    assert result.verdict == "differs"
    assert "on resuming" in result.notes[0]


def test_an_engine_that_declines_to_resume_trains_in_one_call():
    result = gateclock.run("p1", fresh_only, **SHORT)
    assert (result.verdict, result.observed.t90) == ("agrees", 64919)
    assert "m0 must be 0" in result.notes[0]


@pytest.mark.parametrize(("steps", "missing"), [(0, "t_mem, T10, T50, T90"), (64_000, "T90")])
def test_a_time_that_exists_in_neither_run_leaves_it_inconclusive(steps, missing):
    text = str(gateclock.run("p1", sound, steps=steps))
    assert text.startswith("inconclusive") and f"neither run has {missing}, so there was no step" in text


def test_an_engine_that_returns_ones_does_not_agree_on_a_run_too_short_to_tell(cli, tmp_path):
    ones = "[1.0] * (steps + 1)"
    body = f"return gateclock.Trace(train_risk={ones}, heldout_risk={ones}, final=problem.start)"
    ended = cli("run", "p1", "--set", "steps=100", "--engine", engine_file(tmp_path, body), "--json")
    assert (ended.code, ended.json["verdict"]) == (1, "inconclusive")


def test_a_diverging_run_is_not_resumed():
    result = gateclock.run("p1", sound, no_gate=True, eta=30, steps=5000)
    assert (result.verdict, result.observed.category) == ("inconclusive", "nonfinite")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", "raised ZeroDivisionError"),
        ("raise ValueError('two\\nlines')", "ValueError: two lines (mine.py, line 4)"),
        ("return gateclock.problem('p9')", "(mine.py, line 4)"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("raise gateclock.Unsupported('no K = 1')", "does not support this problem: no K = 1"),
        ("__import__('os')._exit(0)", "a worker process was lost"),
        ("return None", "NoneType, not a Trace"),
        ("return modal(problem, steps - 1)", "train_risk has shape (5000,), not (5001,)"),
    ],
)
def test_an_engine_that_fails_is_one_line(cli, tmp_path, body, message):
    assert message in cli("run", "p1", "--engine", engine_file(tmp_path, body), "--json").refusal()


def test_python_keeps_the_engines_own_exception():
    with pytest.raises(EngineError) as raised:
        gateclock.run("p1", lambda problem, steps: 1 / 0)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


@pytest.mark.slow
def test_nothing_that_an_engine_prints_reaches_stdout(python, tmp_path):
    (tmp_path / "loud.py").write_text(
        "import atexit, ctypes, os, sys\n"
        "from gateclock.engines.gated.modal import modal\n"
        "print('importing'); atexit.register(print, 'leaving')\n"
        "def train(problem, steps):\n"
        "    print('python'); print('raw', file=sys.__stdout__); os.system('echo child')\n"
        "    ctypes.CDLL(None).puts(b'libc')\n"
        "    return modal(problem, steps)\n"
    )
    ended = python(
        "-m", "gateclock", "run", "p1", "--engine", "loud.py:train", "--set", "steps=900", "--json"
    )
    assert ended.json["observed"]["t_mem"] == 118
    assert {"importing", "python", "raw", "child", "libc", "leaving"} <= set(ended.err.split())


def test_an_engine_that_writes_to_its_input_spoils_no_later_chunk():
    def scribbling(problem, steps):
        trace = modal(problem, steps)
        problem.phi_heldout[:] = 0
        return trace

    assert gateclock.run("p1", scribbling, **SHORT).verdict == "agrees"


def test_chunks_use_the_batch_and_leave_out_a_run_that_has_diverged():
    sizes = []

    def batch(problems, steps):
        sizes.append(len(problems))
        return [modal(problem, steps) for problem in problems]

    engine = gateclock.declare(batch=batch)(lambda problem, steps: modal(problem, steps))
    runs = {str(eta): gateclock.Run(eta=eta, steps=2500) for eta in (0.02, 30, 0.01)}
    cells, chunks = RegistryBatch(0, scalar(), runs, 1000), []
    while not cells.finished:
        chunks.append(train_chunk(cells.next_order(engine)))
        cells.take(chunks[-1])
    assert ([chunk.reached for chunk in chunks], sizes) == ([1000, 2000, 2500], [3, 2, 2])
    last, whole = chunks[-1].traces, modal(gateclock.problem("p1", eta=0.01), 2500)
    assert list(last) == ["0.02", "0.01"]
    np.testing.assert_allclose(last["0.01"].train_risk, whole.train_risk[2000:], rtol=1e-10)


def test_a_batch_of_the_wrong_length_is_refused():
    trainer = ChunkedTrainer(gateclock.declare(batch=lambda problems, steps: [])(lambda problem, steps: None))
    with pytest.raises(EngineError, match="a batch of 2 returned 0 results"):
        trainer.train([gateclock.problem()] * 2, 10, 0)


def test_an_engine_given_by_name_is_its_files_as_they_are_now(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_engine.py").write_text("from edited_kernel import train")
    kernel, name = tmp_path / "edited_kernel.py", f"{tmp_path / 'edited_engine.py'}:train"
    kernel.write_text("from gateclock.engines.gated.modal import modal\ntrain = lambda *call: modal(*call)")
    assert gateclock.run("p1", name, **SHORT)
    kernel.write_text("train = lambda *call: 1 / 0")
    with pytest.raises(EngineError, match="ZeroDivisionError"):
        gateclock.run("p1", name, **SHORT)
