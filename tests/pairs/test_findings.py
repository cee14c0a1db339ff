"""Each property of a pair fails a candidate that is broken in its way, and says why."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import gateclock
from pairs.blind import attention


def rows(n=4, d=16):
    return (torch.randn(n, d, requires_grad=True),)


def plain_rows(n=4, d=16):
    return (torch.randn(n, d),)


def half_rows(n=4, d=16):
    return (torch.randn(n, d).bfloat16(),)


def norm(x):
    return (x - x.mean(-1, keepdim=True)) / torch.sqrt(x.var(-1, keepdim=True, correction=0) + 1e-5)


def total(x):
    return x.square().sum(-1)


def with_backward(forward, backward):
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, upstream):
            return backward(*ctx.saved_tensors, upstream)

    return Custom.apply


def test_another_constant_is_named_with_its_line(checked):
    failure = checked("example", lambda x: F.layer_norm(x, x.shape[-1:], eps=1e-3), norm, rows).failure
    assert (failure.kind, failure.trigger) == ("another function", "on the example")
    assert "it has 1e-3 where the reference has 1e-5, at test_findings.py:" in failure.cause
    assert "torch.sqrt" in failure.cause


def test_a_factor_below_the_rounding_of_bfloat16_is_seen_in_float64(checked):
    failure = checked("example", lambda x: (total(x.float()) * 1.001).bfloat16(), total, half_rows).failure
    assert "with both sides in float64" in failure.message
    assert failure.cause == "a factor: result is the reference's times 1 + 1e-3"


def test_lost_digits_are_told_from_another_function(checked):
    def one_pass(x):
        mean = x.mean(-1, keepdim=True)
        return (x - mean) / torch.sqrt((x.square().mean(-1, keepdim=True) - mean**2).abs() + 1e-5)

    failure = checked("values", one_pass, norm, plain_rows).failure
    assert (failure.kind, failure.cause) == ("lost digits", None)
    assert "x " in failure.trigger


def test_a_lower_precision_fails_until_it_is_declared(checked):
    def narrow(x):
        return total(x.bfloat16()).float()

    assert 'declare(precision="bfloat16")' in checked("example", narrow, total, rows).failure.cause
    assert checked("example", gateclock.declare(precision="bfloat16")(narrow), total, rows).status == "pass"


@pytest.mark.parametrize(
    ("kept", "trigger"),
    [(lambda d: 128, "only when d > 128"), (lambda d: d // 8 * 8, "only when d is not a multiple of 8")],
)
def test_the_sizes_that_fail_are_found_and_the_tail_is_named(checked, kept, trigger):
    failure = checked("sizes", lambda x: total(x[:, : kept(x.shape[1])]), total, plain_rows).failure
    assert failure.trigger == trigger
    assert "ignores the last 1 of" in failure.cause


def test_entries_never_stored_show_in_the_picture(checked):
    def short(x):
        return torch.cat([x[:, :12].exp(), torch.zeros_like(x[:, 12:])], -1)

    failure = checked("example", short, torch.exp, plain_rows).failure
    assert "but for its last 4 of 16 along axis 1" in failure.cause
    assert (np.array(failure.picture.shares) > 1).tolist() == [[False] * 12 + [True] * 4] * 4


def test_an_ignored_upstream_gradient(checked):
    candidate = with_backward(lambda x: x.square().sum(), lambda x, upstream: 2 * x)
    assert (
        "upstream gradient" in checked("example", candidate, lambda x: x.square().sum(), rows).failure.cause
    )


def test_two_faults_at_once_get_no_guess(checked):
    failure = checked("example", lambda x: 1.01 * norm(x) + 0.01 * x.sin(), norm, rows).failure
    assert (failure.kind, failure.cause) == ("another function", None)


@pytest.mark.parametrize(
    ("candidate", "words"),
    [
        (lambda x: total(x).double(), "has dtype torch.float64, not torch.float32"),
        (lambda x: total(x)[:, None], "has shape (4, 1), not (4,)"),
        (lambda x: (total(x), x), "only one side has result"),
        (lambda x: total(x).detach(), "gives x no gradient"),
        (lambda x: total(x) + 0 * x.detach().zero_().sum(), "raised RuntimeError"),
        (lambda x: total(x) / 0, "holds inf"),
        (
            with_backward(total, lambda x, upstream: x * upstream.mul_(2)[:, None]),
            "wrote to the upstream gradient",
        ),
    ],
)
def test_a_result_of_another_form(checked, candidate, words):
    assert words in checked("example", candidate, total, rows).failure.message


def test_inputs_changed_in_place_are_compared(checked):
    def halve(x):
        x.mul_(0.5)

    assert checked("example", lambda x: x.div_(2) is None or None, halve, plain_rows).status == "pass"
    assert "x after the call differs" in checked("example", lambda x: None, halve, plain_rows).failure.message
    assert "wrote to x" in checked(
        "example", lambda x: x.exp_(), torch.exp, lambda: plain_rows()
    ).failure.message.replace("arg0", "x")


def test_dense_rows_assumed(checked):
    def dense(x):
        return total(x.as_strided(x.shape, (x.shape[1], 1)))

    assert (
        checked("strides", dense, total, plain_rows).failure.trigger == "only when x is transposed in memory"
    )


def test_a_result_cached_by_the_tensors_identity(checked):
    def cached(x):
        return vars(x).setdefault("total", total(x))

    assert "held other values" in checked("repeated-calls", cached, total, plain_rows).failure.trigger


def test_a_backward_pass_that_reads_the_latest_forward(checked):
    latest = []
    candidate = with_backward(
        lambda x: latest.append(x) or total(x), lambda x, up: 2 * latest[-1] * up[:, None]
    )
    assert (
        "between the forward and the backward"
        in checked("repeated-calls", candidate, total, rows).failure.trigger
    )


def test_a_faint_leak_from_held_out_rows(checked):
    def inputs(n=6):
        return torch.randn(n, 4), torch.randn(n, 4)

    def scores(train, held_out):
        return train.mean(0), held_out.mean(0)

    def leaky(train, held_out):
        return train.mean(0) + 1e-8 * held_out.mean(0), held_out.mean(0)

    assert checked("example", leaky, scores, inputs).status == "pass"
    failure = checked("held-out", leaky, scores, inputs).failure
    assert failure.kind == "leak" and "of held_out is replaced" in failure.message


def test_a_hidden_divergence(checked):
    assert (
        "hides a divergence"
        in checked("divergence", lambda x: total(x).nan_to_num(), total, plain_rows).failure.message
    )
    # A comparison may swallow a NaN, so this is no fault.
    assert (
        checked("divergence", lambda x: x.where(x > 0, 0), torch.relu, plain_rows).status == "not applicable"
    )


def test_a_nan_of_the_reference_may_not_be_replaced(checked):
    assert (
        "finite where the reference's is NaN"
        in checked("example", lambda x: x.log().nan_to_num(), torch.log, plain_rows).failure.message
    )


def test_a_count_that_sticks_is_found_at_its_step(checked):
    def inputs(d=4):
        return {"mean": torch.zeros(d), "count": 0}, torch.randn(d)

    def step(state, x, held=int):
        count = int(held(state["count"] + 1))
        return {"mean": state["mean"] + (x - state["mean"]) / count, "count": count}

    def sticking(state, x):
        return step(state, x, lambda count: torch.tensor(count).bfloat16())

    failure = checked("long-run", sticking, step, inputs).failure
    assert failure.message.startswith("at step 257,") and failure.case.steps == 257


def test_a_tie_may_go_either_way_but_not_count_twice(checked):
    def largest(x):
        return x.amax(-1)

    each = with_backward(largest, lambda x, upstream: (x == x.amax(-1, keepdim=True)) * upstream[:, None])
    assert "counted in full" in checked("values", each, largest, rows).failure.cause
    assert checked("values", lambda x: x.max(-1).values, largest, rows).status == "pass"


def test_fused_attention_is_rightly_blamed_for_summing_a_group_in_bfloat16():
    """This pair was first labelled correct, and the check failed it. Plain torch shows why."""
    q, k, v = (
        tensor.detach() for tensor in attention.grouped_inputs(torch.bfloat16, group=4099, length=4, d=4)
    )

    def total_gradient(side):
        side(q, k, leaf := v.clone().requires_grad_()).sum().backward()
        return float(leaf.grad.double().sum())

    # Each row of weights sums to 1, so the exact total is the number of entries of the result.
    assert total_gradient(attention.windowed) == pytest.approx(q.numel(), rel=0.01)
    assert total_gradient(attention.fused) < q.numel() / 2
