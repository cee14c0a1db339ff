"""Settings, refusals, the command line, and what a failure leaves behind."""

import json
import runpy
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch

import gateclock
from gateclock.checking.engine_under_test import Target
from gateclock.checking.fuzz_turns import topped_up
from gateclock.checking.pair_options import settings_of
from gateclock.properties.optimizer.model import optimizer_model
from gateclock.properties.optimizer.run_driver import OptimizerRun
from gateclock.properties.optimizer.settings import SharedSettings
from gateclock.properties.optimizer.signatures import signature_of
from gateclock.report.pass_rule import Evidence
from gateclock.support.errors import InputError
from optimizers import adams
from optimizers.known import FAULTS, check_one

AdamW, SGD = torch.optim.AdamW, torch.optim.SGD
EXAMPLE = Path(__file__).parents[2] / "examples" / "optimizers" / "my_adamw.py"


def keywords(candidate, reference, fixed, **settings):
    terms = SharedSettings(signature_of(candidate, "candidate"), signature_of(reference, "reference"), fixed)
    run = terms.restricted(OptimizerRun(settings=settings))
    return terms.for_candidate(run).settings, terms.for_reference(run).settings, list(terms.notes())


def test_other_spellings_are_matched_and_differing_defaults_are_told():
    def maker(learning_rate, b1=0.9, b2=0.99, nesterov=False): ...

    ours, theirs, notes = keywords(maker, AdamW, {}, **{"betas[0]": 0.5, "eps": 1.0})
    assert ours == {"learning_rate": 1e-3, "b1": 0.5, "b2": 0.999}
    assert theirs == {"lr": 1e-3, "betas": (0.5, 0.999)}
    assert "default of b2, 0.99" in notes[0] and not any("learning_rate" in note for note in notes)


def test_a_switch_is_the_candidates_alone_and_a_number_goes_to_both():
    ours, theirs, _ = keywords(AdamW, AdamW, {"fused": True, "weight_decay": 0.5}, weight_decay=0.1)
    assert ours["fused"] and "fused" not in theirs
    assert ours["weight_decay"] == theirs["weight_decay"] == 0.5


def test_a_maker_that_passes_its_settings_on_has_them_varied():
    assert keywords(adams.passing_on, AdamW, {}, eps=0.5)[0]["eps"] == 0.5


def test_typed_settings():
    typed = ["fused=true", "a=False", "betas=[0.9, 0.95]", "eps=1e-6", "mode=fast"]
    assert settings_of(typed) == {
        "fused": True,
        "a": False,
        "betas": (0.9, 0.95),
        "eps": 1e-6,
        "mode": "fast",
    }


@pytest.mark.parametrize(
    ("candidate", "options", "words"),
    [
        (AdamW, {}, "against itself"),
        (AdamW, {"settings": {"lr": 0.1}}, "against itself"),
        (AdamW, {"settings": {"fusd": True}}, "fused"),
        (adams.AdamW, {"precision": "tfloat32"}, "not tfloat32"),
        (adams.AdamW, {"reference": torch.optim.LBFGS}, "closure"),
        (adams.AdamW, {"reference": lambda x: x * 2}, "with no `inputs`"),
        (adams.AdamW, {"inputs": (1.0,), "settings": {"lr": 1}}, "no `inputs`"),
    ],
)
def test_bad_use_gets_one_clear_line(candidate, options, words):
    with pytest.raises(InputError, match=words):
        gateclock.check(candidate, **{"reference": AdamW} | options)


def test_one_object_with_a_switch_is_checked():
    report = gateclock.check(SGD, reference=SGD, settings={"foreach": True})
    assert report.verdict == "pass"


def test_a_refusal_is_not_checked_and_a_crash_is_a_failure():
    refusing = check_one("scheduler", adams.without_amsgrad, partial(AdamW, amsgrad=False), seed=1)
    assert refusing.status == "pass" and refusing.cases == 4

    def no_groups(params, lr=1e-3):
        if isinstance(params[0], dict):
            raise ValueError("one group only")
        return AdamW(params, lr)

    result = check_one("groups", no_groups, AdamW)
    assert result.status == "not applicable" and any("one group only" in one for one in result.not_checked)
    crashing = check_one("groups", lambda params: AdamW([p.requires_grad_() for p in params]), AdamW)
    assert crashing.failure.kind == "exception"


def test_an_optimizer_that_refuses_everything_does_not_pass():
    def refusing(params, lr=1e-3):
        raise NotImplementedError("needs a GPU")

    assert gateclock.check(refusing, reference=AdamW).verdict == "inconclusive"


@pytest.mark.slow
def test_optax_is_driven_and_told_apart():
    optax = pytest.importorskip("optax")
    assert check_one("scheduler", optax.adamw, AdamW).status == "pass"
    assert check_one("groups", optax.adamw, AdamW).status == "not applicable"
    failure = check_one("steps", optax.amsgrad, partial(torch.optim.Adam, amsgrad=True)).failure
    assert "maximum is taken after the bias correction" in failure.cause


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dense gradient", "leak", "count lost"])
def test_the_script_shows_the_fault_until_it_is_fixed(name, tmp_path):
    candidate, reference, seen_by = FAULTS[name]
    failure = check_one(seen_by, candidate, reference, out=tmp_path).failure
    assert "import gateclock" not in failure.script and "from gateclock" not in failure.script
    repeat = runpy.run_path(failure.script_file)["main"]
    assert (repeat(candidate, reference), repeat(adams.AdamW, reference)) == (1, 0)


@pytest.mark.slow
def test_a_failure_replays_by_its_command(cli, tmp_path):
    late = runpy.run_path(str(EXAMPLE))["LateDecay"]
    options = {"reference": "torch.optim:AdamW", "settings": {"betas": (0.8, 0.9)}, "out": tmp_path}
    (failure,) = gateclock.check(late, **options, fail_fast=True).failures
    assert "settings={'betas': (0.8, 0.9)}" in failure.replay
    words = shlex.split("--reference torch.optim:AdamW --set betas=[0.8,0.9] --json")
    ended = cli("replay", failure.case_file, f"{EXAMPLE}:LateDecay", *words)
    assert ended.code == 1 and "after the update" in json.loads(ended.out)["failure"]["cause"]


def test_a_property_that_fuzzing_had_no_time_for_is_tried_and_not_called_inapplicable():
    model = optimizer_model(AdamW, {}, "float32")
    (resume,) = [one for one in model.properties if one.name == "resume"]
    target = Target(FAULTS["state lost"][0], replace(model, properties=[resume]))
    (turn,) = topped_up(target, {"resume": Evidence(optional=1)}, 0)
    assert turn.result.failure
