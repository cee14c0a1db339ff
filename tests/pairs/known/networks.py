"""A convolutional net with batch norm, and an LSTM."""

import torch
import torch.nn.functional as F
from torch import nn

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal


def conv_inputs(dtype, batch=4, heldout=2, channels=4, side=6):
    images = normal(dtype, batch, 3, side, side), normal(dtype, heldout, 3, side, side)
    kernel = normal(dtype, channels, 3, 3, 3, std=0.2, grad=True)
    return *images, kernel, normal(dtype, 5, channels, std=0.5, grad=True)


def classify(features, head):
    return F.linear(F.relu(features).mean((2, 3)), head)


def conv_net(train, heldout, kernel, head):
    """Logits of a training batch, and then of held-out images under the running statistics."""
    norm = nn.BatchNorm2d(len(kernel), dtype=kernel.dtype)
    logits = classify(norm(F.conv2d(train, kernel, padding=1)), head)
    with torch.no_grad():
        return logits, classify(norm.eval()(F.conv2d(heldout, kernel, padding=1)), head)


CONV = Rewrites("conv-net", conv_net, conv_inputs)


def unfolded_conv(images, kernel):
    return (kernel.flatten(1) @ F.unfold(images, 3, padding=1)).unflatten(2, images.shape[2:])


def by_hand(train, heldout, kernel, head, correction=1, statistics_of=lambda train, heldout: train):
    seen, unseen = unfolded_conv(train, kernel).float(), unfolded_conv(heldout, kernel).float()
    var, mean = torch.var_mean(seen, (0, 2, 3), correction=0, keepdim=True)
    logits = classify(((seen - mean) * torch.rsqrt(var + 1e-5)).to(head.dtype), head)
    with torch.no_grad():
        var, mean = torch.var_mean(
            statistics_of(seen, unseen), (0, 2, 3), correction=correction, keepdim=True
        )
        unit = (unseen - 0.1 * mean) * torch.rsqrt(0.9 + 0.1 * var + 1e-5)
        return logits, classify(unit.to(head.dtype), head)


@CONV.correct()
def unfolded(train, heldout, kernel, head):
    return by_hand(train, heldout, kernel, head)


@CONV.correct()
def channels_last(train, heldout, kernel, head):
    images = (t.contiguous(memory_format=torch.channels_last) for t in (train, heldout))
    return conv_net(*images, kernel, head)


@CONV.faulty(FLOAT32)
def biased_running_variance(train, heldout, kernel, head):
    return by_hand(train, heldout, kernel, head, correction=0)


@CONV.faulty()
def heldout_in_statistics(train, heldout, kernel, head):
    return by_hand(train, heldout, kernel, head, statistics_of=lambda *both: torch.cat(both))


def lstm_inputs(dtype, length=6, batch=2, d=8, hidden=8):
    shapes = {
        "weight_ih_l0": (4 * hidden, d),
        "weight_hh_l0": (4 * hidden, hidden),
        "bias_ih_l0": (4 * hidden,),
        "bias_hh_l0": (4 * hidden,),
    }
    weights = {
        name: normal(dtype, *shape, std=0.6 * hidden**-0.5, grad=True) for name, shape in shapes.items()
    }
    return normal(dtype, length, batch, d, grad=True), weights


def lstm(x, weights):
    module = nn.LSTM(x.shape[-1], weights["weight_hh_l0"].shape[1], dtype=x.dtype)
    out, (_, cell) = torch.func.functional_call(module, weights, (x,))
    return out, cell[0]


LSTM = Rewrites("lstm", lstm, lstm_inputs)


def run_cells(x, weights, carry=lambda step, state: state):
    w = {name: weight.float() for name, weight in weights.items()}
    driven = F.linear(x.float(), w["weight_ih_l0"], w["bias_ih_l0"] + w["bias_hh_l0"])
    h = c = driven.new_zeros(x.shape[1], w["weight_hh_l0"].shape[1])
    outputs = []
    for step, drive in enumerate(driven):
        h, c = carry(step, h), carry(step, c)
        i, f, g, o = torch.addmm(drive, h, w["weight_hh_l0"].T).chunk(4, -1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        outputs.append(h)
    return torch.stack(outputs).to(x.dtype), c.to(x.dtype)


@LSTM.correct()
def unrolled(x, weights):
    return run_cells(x, weights)


@LSTM.faulty(BFLOAT16)
def detached_between_chunks(x, weights):
    return run_cells(x, weights, lambda step, state: state if step % 16 else state.detach())


@LSTM.faulty(FLOAT32)
def state_clipped(x, weights):
    return run_cells(x, weights, lambda step, state: state.clamp(-3, 3))
