"""Seal, observe and judge, and each way in which a claim fails."""

import json
from dataclasses import replace

import numpy as np
import pytest

import gateclock
from gateclock.engines.gated.reduced import reduced
from gateclock.models.gated import tasks
from gateclock.studies.gated.registry import sealing

pytestmark = pytest.mark.usefixtures("in_process")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def causes(result):
    return {cell.name: cell.failure.cause for cell in result.failed_cells}


def unmet(result):
    return [each.name for each in result.requirements if not each.holds]


def seal_text(tmp_path, text):
    (tmp_path / "plan.toml").write_text(text)
    return gateclock.seal(tmp_path / "own", tmp_path / "plan.toml", prove=False)


def test_a_short_registry_goes_through_all_three_commands(cli, tmp_path, plan):
    (tmp_path / "plan.toml").write_text(plan)
    sealed = cli("registry", "seal", "short", "--from", "plan.toml", "--json")
    assert "not observed yet" in cli("registry", "judge", "short").refusal()
    observed = cli("registry", "observe", "short", "--json")
    judged = cli("registry", "judge", "short", "--json")
    for ended in (sealed, observed, judged):
        assert (ended.code, ended.json["verdict"], len(ended.json["cells"])) == (0, "success", 4)
        assert ended.json["digests"]["seal"] == sealed.json["digests"]["seal"]
    assert all(cell["predicted"] is cell["proved"] is None for cell in observed.json["cells"])
    assert judged.json["engine"]["name"] == "autograd"

    page = (tmp_path / "short/verdict.html").read_text()
    for cell in judged.json["cells"]:
        t90 = cell["predicted"]["t90"]
        assert (cell["observed"]["t90"], cell["proved"]["t90"]) == (t90, [t90, t90])
        assert page.count(f'<td class="number">{t90:,}</td>') == 3
    assert "Short: success" in page and page.count("<img") == 2
    assert json.loads((tmp_path / "short/verdict.json").read_text()) == judged.json
    stored = {"seal.json", "predictions.json", "observations.json", "verdict.json", "verdict.html"}
    assert set(contents(tmp_path / "short")) - {".lock"} == stored


def test_results_are_never_overwritten(cli, originals, observed):
    before = contents(observed)
    assert (
        "never overwrites" in cli("registry", "seal", observed, "--from", originals / "plan.toml").refusal()
    )
    assert "observed already" in cli("registry", "observe", observed).refusal()
    assert contents(observed) == before


def test_a_seal_that_cannot_be_written_leaves_no_half(tmp_path, plan, monkeypatch):
    def full(path, record):
        raise gateclock.InputError("No space left on device")

    monkeypatch.setattr(sealing.stored, "write_stamped", full)
    with pytest.raises(gateclock.InputError, match="No space"):
        seal_text(tmp_path, plan)
    assert set(contents(tmp_path / "own")) <= {".lock"}


@pytest.mark.parametrize("again", ["", "[rule]\ntolerance = 1\n[tasks.other]\ntask = 'scalar'"])
def test_a_kill_between_the_two_writes_of_a_seal_blocks_nothing_and_loses_nothing(
    tmp_path, plan, sealed, again
):
    (sealed / "seal.json").unlink()
    left = (sealed / "predictions.json").read_bytes()
    sealed.rename(tmp_path / "own")
    assert seal_text(tmp_path, plan + again)
    assert left in contents(tmp_path / "own").values()


def test_predictions_that_are_not_half_a_seal_stay_in_place(tmp_path, plan, observed):
    (observed / "seal.json").unlink()
    (tmp_path / "own").mkdir()
    (tmp_path / "own/predictions.json").write_text('{"mine": 1}')
    (tmp_path / "plan.toml").write_text(plan)
    for folder in observed, tmp_path / "own":
        before = contents(folder)
        with pytest.raises(gateclock.InputError, match="never overwrites"):
            gateclock.seal(folder, tmp_path / "plan.toml")
        assert before.items() <= contents(folder).items()


@pytest.mark.slow
def test_the_judge_replaces_only_this_registrys_own_verdict(cli, tmp_path, sealed, observed):
    assert "holds another registry" in cli("registry", "judge", observed, "--out", sealed).refusal()
    gateclock.observe(sealed, "reduced")  # the same seal, with other observations

    assert gateclock.judge(observed, out="out")
    before = contents(tmp_path / "out")
    assert "verdict.json is not this registry's" in cli("registry", "judge", sealed, "--out", "out").refusal()
    assert contents(tmp_path / "out") == before

    # An edit changes the digests, and must not keep the earlier success in place.
    path = observed / "observations.json"
    path.write_text(path.read_text().replace('"autograd"', '"another"'))
    assert cli("registry", "judge", observed, "--out", "out").code == 1
    assert "Short: failure" in (tmp_path / "out/verdict.html").read_text()

    (tmp_path / "out/verdict.json").unlink()
    assert "verdict.html is not this registry's" in cli("registry", "judge", sealed, "--out", "out").refusal()


@pytest.mark.parametrize("name", ["verdict.json", "verdict.html"])
def test_the_judge_leaves_a_users_own_file(cli, observed, name):
    (observed / name).write_text('{"mine": 1}')
    before = contents(observed)
    assert f"{name} is not this registry's" in cli("registry", "judge", observed).refusal()
    assert contents(observed) == before


def test_a_rule_that_no_observation_could_meet_fails_at_the_seal(cli, tmp_path, plan):
    short = "[profiles.short]\nsteps = 300\n[rule]\ngenuine_per_profile = 0\n"
    (tmp_path / "plan.toml").write_text(plan + short)
    sealed = cli("registry", "seal", "own", "--from", "plan.toml")
    assert sealed.code == 1 and "cannot succeed, whatever is observed" in sealed.out
    assert "at best, T90 within 2" in sealed.out.splitlines()[-1]
    assert "not within 300 steps" in " ".join(sealed.out.split()) and "never" not in sealed.out


def test_the_predictor_may_not_observe_its_own_predictions(cli, sealed):
    assert "made the predictions" in cli("registry", "observe", sealed, "--engine", "modal").refusal()


def test_too_few_genuine_predictions_fail_the_claim_unobserved(cli, tmp_path, plan):
    (tmp_path / "plan.toml").write_text(plan.replace("max_width = 0.7", "max_width = 0.5"))
    sealed = cli("registry", "seal", "own", "--from", "plan.toml", "--no-prove")
    assert sealed.code == 1 and "FAILS square" in sealed.out
    assert "the claim has failed" in cli("registry", "observe", "own").refusal()
    judged = cli("registry", "judge", "own", "--json")
    assert (judged.code, judged.json["verdict"]) == (1, "failure")


def test_rank_failure_and_refusal_are_recorded_untrained_and_fail_the_claim(tmp_path, plan):
    extra = """
        [tasks.thin]
        task = "dense"
        n = 2
        k = 3
        [profiles.dev]
        steps = 50
        [rule]
        genuine = 4
        genuine_per_task = 0
        genuine_per_profile = 0
    """
    failed = {"scalar/dev": "gate", "small/dev": "gate"}
    failed |= {f"thin/{profile}": "rank" for profile in ("linear", "square", "dev")}
    sealed = seal_text(tmp_path, plan + extra)
    assert (sealed.verdict, causes(sealed)) == ("failure", failed)
    assert "cannot succeed" in str(sealed)

    def engine(problem, steps):
        assert problem.eta == 0.12 and problem.n != 2
        return reduced(problem, steps)

    assert causes(gateclock.observe(tmp_path / "own", engine)) == failed
    judged = gateclock.judge(tmp_path / "own")
    assert (judged.verdict, causes(judged)) == ("failure", failed)
    assert "category as predicted" in unmet(judged)


def test_an_uncertified_cell_is_trained_only_if_the_rule_says_so(tmp_path):
    text = "[tasks.scalar]\n[profiles.control]\ngate = 'frozen'\nsteps = 40\n[rule]\n"
    text += "genuine = 0\ngenuine_per_task = 0\ngenuine_per_profile = 0\ncertified_only = false"
    assert not causes(seal_text(tmp_path, text))
    with pytest.raises(gateclock.InputError, match="does not claim the frozen gate"):
        gateclock.observe(tmp_path / "own", lambda problem, steps: reduced(problem, steps))
    assert gateclock.observe(tmp_path / "own", "reduced").cells[0].observed.t90 is None
    judged = gateclock.judge(tmp_path / "own")
    assert judged.cells[0].same_category and "T90 within 2" in unmet(judged)


def test_an_engine_with_a_small_fault_misses_t90(cli, sealed):
    gateclock.observe(sealed, lambda problem, steps: reduced(replace(problem, lambda_z=0.101), steps))
    judged = cli("registry", "judge", sealed, "--json")
    assert (judged.code, judged.json["verdict"]) == (1, "failure")
    assert all(cell["t90_gap"] < -2 and cell["failure"] is None for cell in judged.json["cells"])


@pytest.mark.slow
@pytest.mark.parametrize("together", [False, True])
def test_nonfinite_output_is_a_recorded_failure_of_that_cell_alone(sealed, together):
    def engine(problem, steps):
        return reduced(
            replace(problem, eta=1e3) if problem.p == 2 and problem.start.z > -1 else problem, steps
        )

    if together:
        gateclock.declare(batch=lambda problems, steps: [engine(each, steps) for each in problems])(engine)
    failed = {"scalar/square": "nonfinite", "small/square": "nonfinite"}
    assert causes(gateclock.observe(sealed, engine)) == failed
    judged = gateclock.judge(sealed)
    assert (judged.verdict, causes(judged), judged.cells[0].t90_gap) == ("failure", failed, 0)


def test_an_engine_that_rewrites_its_arrays_in_one_chunk_is_a_hash_mismatch(sealed):
    def engine(problem, steps):
        if problem.k == 3 and problem.start.z == -3:
            problem.phi_heldout[0, 0] = np.nextafter(problem.phi_heldout[0, 0], 9)
        return reduced(problem, steps)

    gateclock.observe(sealed, engine)
    judged = gateclock.judge(sealed)
    assert (judged.verdict, causes(judged)) == ("failure", {"small/linear": "hash", "small/square": "hash"})
    assert "another phi_heldout" in str(judged)


@pytest.mark.slow
def test_an_engine_that_raises_is_named_and_nothing_is_recorded(cli, tmp_path, sealed):
    (tmp_path / "raising.py").write_text("def train(problem, steps):\n    return 1 / 0\n")
    ended = cli("registry", "observe", sealed, "--engine", "raising.py:train")
    assert ended.code == 2 and "raised ZeroDivisionError" in ended.err.splitlines()[-1]
    assert cli("registry", "observe", sealed, "--engine", "reduced").code == 0


def test_an_archive_task_moves_with_its_registry_and_may_not_change(tmp_path, plan):
    home = tmp_path / "first"
    home.mkdir()
    task = tasks.dense(40, 3, 0)
    arrays = {name: getattr(task, name) for name in ("phi_train", "phi_heldout", "theta")}
    np.savez(home / "data.npz", **arrays)
    seal_text(home, plan.replace('"dense"\nn = 40\nk = 3', '"data.npz"'))
    home = home.rename(tmp_path / "second")

    np.savez(home / "data.npz", **arrays | {"phi_heldout": task.phi_heldout[::-1]})
    with pytest.raises(gateclock.InputError, match="since the seal: the array phi_heldout of task small"):
        gateclock.observe(home / "own", "reduced")
    np.savez(home / "data.npz", **arrays)
    assert gateclock.observe(home / "own", "reduced").verdict == "success"


def test_a_family_is_sealed_with_its_split_and_target_and_a_name_stays_text(tmp_path):
    seal_text(tmp_path, 'name = "<b>\\u001b[2J"\n[tasks.dyck]\n[profiles.brief]\nbeta = 2\nsteps = 1')
    task = json.loads((tmp_path / "own/seal.json").read_text())["tasks"]["dyck"]
    assert (task["shape"], len(task["split"]), len(task["target"])) == ([214, 215, 12], 64, 5)
    assert (len(task["dropped"]), len(task["arrays"])) == (16, 5)
    gateclock.judge(tmp_path / "own", out=tmp_path / "report")
    assert "<b>" not in (tmp_path / "report/verdict.html").read_text()
