"""Losses."""

import math

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast


def class_inputs(dtype, n=8, classes=12):
    return normal(dtype, n, classes + 1, grad=True), torch.randint(classes + 1, (n,))


@upcast
def smoothed_entropy(logits, labels):
    return F.cross_entropy(logits, labels, label_smoothing=0.1)


SMOOTHED = Rewrites("smoothed-entropy", smoothed_entropy, class_inputs)


def _smoothed(log_p, labels):
    return -(0.9 * log_p.gather(1, labels[:, None])[:, 0] + 0.1 * log_p.mean(1)).mean()


@SMOOTHED.correct()
@upcast
def two_terms(logits, labels):
    return _smoothed(logits.log_softmax(1), labels)


@SMOOTHED.faulty(BFLOAT16)
@upcast
def probabilities_floored(logits, labels):
    return _smoothed(logits.softmax(1).clamp_min(1e-12).log(), labels)


@SMOOTHED.faulty(FLOAT32)
@upcast
def labels_in_a_byte(logits, labels):
    return _smoothed(logits.log_softmax(1), labels.to(torch.int8).long() % logits.shape[1])


@SMOOTHED.faulty(BFLOAT16)
@upcast
def maximum_of_whole_batch(logits, labels):
    shifted = logits - logits.max().detach()
    return _smoothed(shifted - shifted.exp().sum(1, keepdim=True).log(), labels)


def binary_inputs(dtype, n=6, k=5):
    return normal(dtype, n, k, grad=True), torch.rand(n, k) < 0.4


@upcast
def focal(logits, positive):
    margin = torch.where(positive, logits, -logits)
    return -torch.sigmoid(-margin).square() * F.logsigmoid(margin)


FOCAL = Rewrites("focal", focal, binary_inputs)


@FOCAL.correct()
@upcast
def in_log_space(logits, positive):
    margin = logits * (2 * positive - 1)
    return -(2 * F.logsigmoid(-margin)).exp() * F.logsigmoid(margin)


@FOCAL.faulty(BFLOAT16)
@upcast
def modulator_detached(logits, positive):
    margin = torch.where(positive, logits, -logits)
    return -torch.sigmoid(-margin.detach()).square() * F.logsigmoid(margin)


@FOCAL.faulty(FLOAT32)
@upcast
def log_of_sigmoid(logits, positive):
    margin = torch.where(positive, logits, -logits)
    return -torch.sigmoid(-margin).square() * margin.sigmoid().log()


@FOCAL.faulty(FLOAT32)
@upcast
def kink_at_zero(logits, positive):
    margin = torch.where(positive, logits, -logits)
    return torch.sigmoid(-margin).square() * (F.relu(-margin) + torch.log1p((-margin.abs()).exp()))


def two_matrices(dtype, n=6, d=10):
    return normal(dtype, n, d + 1, grad=True), normal(dtype, n, d + 1)


@upcast
def distillation(student, teacher):
    return 4 * F.kl_div(
        (student / 2).log_softmax(1), (teacher / 2).log_softmax(1), reduction="batchmean", log_target=True
    )


DISTILLATION = Rewrites("distillation", distillation, two_matrices)


@DISTILLATION.correct()
@upcast
def written_out(student, teacher):
    log_p, log_q = (teacher * 0.5).log_softmax(1), (student * 0.5).log_softmax(1)
    return (log_p.exp() * (log_p - log_q)).sum(1).mean() * 4


@DISTILLATION.faulty(BFLOAT16)
@upcast
def zero_times_log_zero(student, teacher):
    p = (teacher / 2).softmax(1)
    return 4 * (p * (p.log() - (student / 2).log_softmax(1))).sum(1).mean()


@DISTILLATION.faulty(FLOAT32)
@upcast
def epsilon_in_logarithm(student, teacher):
    p, q = (teacher / 2).softmax(1), (student / 2).softmax(1)
    return 4 * (p * ((p + 1e-10).log() - (q + 1e-10).log())).sum(1).mean()


@DISTILLATION.faulty(BFLOAT16)
@upcast
def chunks_weighted_alike(student, teacher):
    return torch.stack(
        [distillation(s, t) for s, t in zip(student.split(16), teacher.split(16), strict=True)]
    ).mean()


@upcast
def huber(prediction, target):
    return F.huber_loss(prediction, target, delta=5.0, reduction="none").mean(1)


HUBER = Rewrites("huber", huber, two_matrices)


@HUBER.correct()
@upcast
def clipped_error(prediction, target):
    error = prediction - target
    inner = error.clamp(-5, 5)
    return (inner * (error - inner / 2)).mean(1)


@HUBER.faulty(BFLOAT16)
@upcast
def linear_part_not_scaled(prediction, target):
    size = (prediction - target).abs()
    return torch.where(size < 5, size.square() / 2, size + 7.5).mean(1)


@HUBER.faulty(FLOAT32)
@upcast
def square_expanded(prediction, target):
    size = (prediction - target).abs()
    return torch.where(size < 5, (prediction**2 + target**2) / 2 - prediction * target, 5 * size - 12.5).mean(
        1
    )


@HUBER.faulty(FLOAT32)
@upcast
def single_row_squeezed(prediction, target):
    return huber(prediction, target).squeeze()


def preference_inputs(dtype, n=4, t=12):
    return normal(dtype, n, t, std=0.3, grad=True), normal(dtype, n, t), torch.rand(n, t) < 0.8


@upcast
def clipped_policy(log_ratio, advantage, mask):
    ratio = log_ratio.clamp(-20, 20).exp()
    gain = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
    return -(gain * mask).sum() / mask.sum().clamp_min(1)


POLICY = Rewrites("clipped-policy", clipped_policy, preference_inputs)


@POLICY.correct()
@upcast
def selected_tokens(log_ratio, advantage, mask):
    ratio, cost = log_ratio[mask].clamp(-20, 20).exp(), -advantage[mask]
    return torch.maximum(ratio * cost, ratio.clamp(0.8, 1.2) * cost).sum() / max(int(mask.sum()), 1)


@POLICY.faulty(FLOAT32)
@upcast
def mean_of_sequences(log_ratio, advantage, mask):
    return torch.stack([clipped_policy(*row) for row in zip(log_ratio, advantage, mask, strict=True)]).mean()


@POLICY.faulty(BFLOAT16)
@upcast
def dual_clip_left_on(log_ratio, advantage, mask):
    return clipped_policy(log_ratio.clamp(max=math.log(3)), advantage, mask)
