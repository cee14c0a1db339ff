"""Each property sees the fault that it is for, and correct optimizers pass."""

from functools import partial

import pytest
import torch

import gateclock
from gateclock.properties.optimizer.baseline import RunBaseline
from gateclock.properties.optimizer.run_driver import OptimizerRun, Weight
from gateclock.properties.pair.operations import describe, summed_terms
from optimizers import adams
from optimizers.known import CORRECT, FAULTS, check_one, is_close_after_20_steps

SLOW = ("count wraps",)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in FAULTS if name not in SLOW])
def test_a_fault_is_caught_by_its_property(name):
    candidate, reference, seen_by = FAULTS[name]
    assert check_one(seen_by, candidate, reference, explain=False).status == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["numpy", "lion", "lars"])
def test_a_correct_optimizer_passes(name):
    candidate, reference = CORRECT[name]
    report = gateclock.check(candidate, reference=reference)
    assert {result.status for result in report.results} == {"pass"}
    assert report.results[0].sensitivity["one update"] < 1e-3


@pytest.mark.parametrize(
    ("name", "precision"), [("float32 scalars", "float32"), ("wide state", "bfloat16"), ("plain", "float16")]
)
def test_other_roundings_pass(name, precision):
    assert check_one("scheduler", *CORRECT[name], precision).status == "pass"


def test_in_bfloat16_a_fault_below_the_rounding_is_seen_in_float64():
    failure = check_one("steps", *FAULTS["late decay"][:2], "bfloat16", explain=False).failure
    assert failure.kind == "another function"


def test_the_usual_test_misses_what_is_caught():
    assert is_close_after_20_steps(*FAULTS["late decay"][:2], torch.float32)
    assert not is_close_after_20_steps(*FAULTS["count stuck"][:2], torch.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cause", "trigger"),
    [
        ("epsilon early", "epsilon is added before the bias correction", "gradients scaled by 1e-04"),
        ("late decay", "the decay is applied after the update, and not before it", "weight_decay=0.3"),
        ("count shared", "one count serves all the weights", "a gradient missing on some steps"),
        ("state lost", "the state is lost on a resume", "a resume before step 5"),
        ("bfloat16 moments", "some values pass through bfloat16", "the default settings"),
        ("clipped", None, "gradients of size 1e+05"),
    ],
)
def test_a_familiar_cause_is_named_and_no_other(name, cause, trigger):
    candidate, reference, seen_by = FAULTS[name]
    failure = check_one(seen_by, candidate, reference).failure
    assert failure.cause.startswith(cause) if cause else failure.cause is None
    assert failure.trigger.endswith(trigger)


@pytest.mark.slow
def test_a_cause_that_fits_one_entry_by_chance_is_not_named():
    class Rooted(torch.optim.Optimizer):
        def __init__(self, params, lr=0.01, eps=1e-10):
            super().__init__(params, {"lr": lr, "eps": eps})

        def step(self):
            (group,) = self.param_groups
            for p in group["params"]:
                total = self.state[p]["sum"] = self.state[p].get("sum", 0) + p.grad**2
                p.data -= group["lr"] * p.grad / (total + group["eps"]).sqrt()

    assert (
        check_one("steps", Rooted, torch.optim.Adagrad).failure.cause == "epsilon is inside the square root"
    )


def test_state_that_loading_narrows_fails_only_if_the_reference_keeps_it():
    class Keeping(adams.twisted("wide")):
        def load_state_dict(self, saved):
            super().load_state_dict(saved)
            for at, p in enumerate(self.param_groups[0]["params"]):
                self.state[p] = dict(saved["state"].get(at, {}))

    narrowing = adams.twisted("wide")
    assert check_one("resume", narrowing, Keeping, "bfloat16", explain=False).failure.kind == "state narrowed"
    assert check_one("resume", Keeping, narrowing, "bfloat16").status == "pass"


def test_a_foreach_norm_is_charged_for_its_terms():
    norms = describe(torch.ops.aten._foreach_norm.Scalar)
    assert summed_terms(norms, ([torch.ones(3), torch.ones(50, 20)],)) == 1000


def test_an_allowance_does_not_shrink_where_parted_runs_cross():
    """In bfloat16 the first gradient cancels the decay exactly, where the noise only changes its sign."""
    start, gradients = torch.tensor([-1.90625]), torch.tensor([[0.57421875], [0.02099609375], [0.50390625]])
    settings = {"lr": 0.25, "weight_decay": 0.3, "momentum": 0.9}
    run = OptimizerRun((Weight(start.bfloat16(), gradients.bfloat16()),), settings, watched=(1, 2, 3))
    allowance = RunBaseline(torch.optim.RMSprop, run, 3, 0.0).digits
    allowance.complete()
    assert (allowance.allowed("weight 0").diff(dim=0) >= 0).all()


def test_float32_inside_float64_is_a_fault_unless_the_reference_has_it_too():
    assert check_one("scheduler", *CORRECT["float32 scalars"], "float64", explain=False).status == "fail"
    result = check_one("scheduler", partial(torch.optim.ASGD, foreach=True), torch.optim.ASGD, "float64")
    assert result.status == "pass" and any("below float32" in note for note in result.not_checked)


def test_an_entry_that_the_reference_overflows_is_undecided():
    """In float16 both epsilon and this gradient's square are lost, unless a kernel computes in float32."""
    run = OptimizerRun((Weight(torch.zeros(1).half(), torch.full((1, 1), -1e-4).half()),), watched=(1,))
    allowance = RunBaseline(torch.optim.Adam, run, 1, 0.0).digits
    assert allowance.centre["weight 0"].isinf().all()
    assert allowance.judged({"weight 0": torch.tensor([[1e-3]]).half()})[0].ratio == 0


def test_a_gradient_that_the_decay_cancels_to_zero_is_not_blamed():
    """At beta2 = 0 the step is then m / epsilon. In bfloat16 some entry lands there in most cases."""

    def coupled(params, lr=1e-3, weight_decay=0.0):
        return adams.twisted("coupled decay, rounded")(params, lr, (0.9, 0.0), 1e-12, weight_decay)

    def reference(params, lr=1e-3, weight_decay=0.0):
        return torch.optim.Adam(params, lr, (0.9, 0.0), 1e-12, weight_decay)

    assert check_one("steps", coupled, reference, "bfloat16", explain=False).status == "pass"
