"""A gated scan, a GRU cell, a causal convolution, and pooling over padded sequences."""

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast

CHUNK = 32


def scan_inputs(dtype, length=12, d=4):
    gates, drive = normal(dtype, length, d, mean=1.0, grad=True), normal(dtype, length, d, grad=True)
    return gates, drive, torch.zeros(d, dtype=dtype)


@upcast
def scan(gates, drive, state):
    states = []
    for keep, push in zip(gates.sigmoid(), drive, strict=True):
        state = keep * state + push
        states.append(state)
    return torch.stack(states)


SCAN = Rewrites("scan", scan, scan_inputs)


@SCAN.correct()
@upcast
def doubling(gates, drive, state):
    keep, reach = gates.sigmoid(), 1
    while reach < len(keep):
        drive = torch.cat([drive[:reach], drive[reach:] + keep[reach:] * drive[:-reach]])
        keep = torch.cat([keep[:reach], keep[reach:] * keep[:-reach]])
        reach *= 2
    return drive + keep * state


@SCAN.faulty()
@upcast
def divided_by_running_product(gates, drive, state):
    """The product underflows on a long sequence, or under closed gates."""
    product = gates.sigmoid().cumprod(0)
    return product * (state + (drive / product).cumsum(0))


@SCAN.faulty(BFLOAT16)
def initial_state_ignored(gates, drive, state):
    return doubling(gates, drive, torch.zeros_like(state))


def in_chunks(gates, drive, state, carry):
    outputs = []
    for chunk in zip(gates.split(CHUNK), drive.split(CHUNK), strict=True):
        outputs.append(doubling(*chunk, state))
        state = carry(outputs[-1])
    return torch.cat(outputs)


@SCAN.faulty(FLOAT32)
def carry_stored_in_bfloat16(gates, drive, state):
    return in_chunks(gates, drive, state, lambda out: out[-1].bfloat16().to(out.dtype))


@SCAN.faulty(BFLOAT16)
def carry_from_first_row(gates, drive, state):
    return in_chunks(gates, drive, state, lambda out: out[0])


def gru_inputs(dtype, batch=3, d=6, hidden=8):
    weights = (normal(dtype, 3 * hidden, width, std=0.3, grad=True) for width in (d, hidden))
    biases = (torch.zeros(3 * hidden, dtype=dtype) for _ in range(2))
    return normal(dtype, batch, hidden, std=0.5), normal(dtype, batch, d), *weights, *biases


def gru(h, x, w_ih, w_hh, b_ih, b_hh):
    cell = torch.nn.GRUCell(x.shape[1], h.shape[1], dtype=x.dtype)
    weights = {"weight_ih": w_ih, "weight_hh": w_hh, "bias_ih": b_ih, "bias_hh": b_hh}
    return torch.func.functional_call(cell, weights, (x, h))


GRU = Rewrites("gru", gru, gru_inputs)


@GRU.correct()
@upcast
def by_hand(h, x, w_ih, w_hh, b_ih, b_hh):
    (xr, xz, xn), (hr, hz, hn) = F.linear(x, w_ih, b_ih).chunk(3, -1), F.linear(h, w_hh, b_hh).chunk(3, -1)
    return torch.lerp(torch.tanh(xn + torch.sigmoid(xr + hr) * hn), h, torch.sigmoid(xz + hz))


@GRU.faulty()
def biases_merged(h, x, w_ih, w_hh, b_ih, b_hh):
    """The reset gate should also scale the recurrent bias."""
    return by_hand(h, x, w_ih, w_hh, b_ih + b_hh, None)


def conv_inputs(dtype, channels=4, length=16, width=4):
    return normal(dtype, channels, length, grad=True), normal(dtype, channels, width, std=0.5, grad=True)


def causal_conv(x, taps):
    return F.conv1d(F.pad(x, (taps.shape[1] - 1, 0))[None], taps[:, None], groups=len(x))[0]


CAUSAL_CONV = Rewrites("causal-conv", causal_conv, conv_inputs)


@CAUSAL_CONV.correct()
@upcast
def unfolded(x, taps):
    width = taps.shape[1]
    return (F.pad(x, (width - 1, 0)).unfold(1, width, 1) * taps[:, None]).sum(-1)


@CAUSAL_CONV.faulty(BFLOAT16)
def halo_gets_no_gradient(x, taps):
    tiles = []
    for start in range(0, x.shape[1], 64):
        seen = torch.cat([x[:, :start].detach(), x[:, start : start + 64]], 1)
        tiles.append(unfolded(seen, taps)[:, start:])
    return torch.cat(tiles, 1)


@CAUSAL_CONV.faulty(FLOAT32)
def fft_wraps_around(x, taps):
    """The transform's length ignores the taps, so the end of some sequences reaches their start."""
    size = 1 << x.shape[1].bit_length()
    spectrum = torch.fft.rfft(x, size) * torch.fft.rfft(taps.flip(1), size)
    return torch.fft.irfft(spectrum, size)[:, : x.shape[1]]


def padded_inputs(dtype, batch=4, length=12, d=6):
    keep = torch.arange(length) < torch.randint(3 * length // 4 + 1, length + 1, (batch, 1))
    return normal(dtype, batch, length, d, mean=0.5, grad=True), keep[..., None]


def pool(x, keep):
    return (x * keep).sum(1) / keep.sum(1).clamp_min(1), x.masked_fill(~keep, -torch.inf).max(1).values


POOL = Rewrites("masked-pooling", pool, padded_inputs)


@POOL.correct()
@upcast
def weights_first(x, keep):
    weights = keep.to(x.dtype) / keep.sum(1, keepdim=True).clamp_min(1)
    return (weights.mT @ x)[:, 0], torch.where(keep, x, -torch.inf).max(1).values


@POOL.faulty(BFLOAT16)
def maximum_over_zeroed_padding(x, keep):
    return pool(x, keep)[0], (x * keep).max(1).values


@POOL.faulty(FLOAT32)
def count_in_a_byte(x, keep):
    return (x * keep).sum(1) / keep.sum(1, dtype=torch.uint8).clamp_min(1), pool(x, keep)[1]


@POOL.faulty(FLOAT32)
def padding_subtracted(x, keep):
    """Large values in the padding take the digits of the mean with them."""
    return (x.sum(1) - (x * ~keep).sum(1)) / keep.sum(1).clamp_min(1), pool(x, keep)[1]


@POOL.faulty(BFLOAT16)
def gradient_reaches_padding(x, keep):
    masked = x.clone()
    masked.data.mul_(keep)
    return masked.sum(1) / keep.sum(1).clamp_min(1), pool(x, keep)[1]
