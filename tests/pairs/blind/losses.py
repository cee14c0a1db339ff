"""Binary, distillation, Huber, smoothed and contrastive losses."""

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast

TEMPERATURE = 2.0
SMOOTHING = 0.1
Z_LOSS = 1e-4


def binary_inputs(dtype, n=8, classes=6):
    return normal(dtype, n, classes, grad=True), torch.rand(n, classes) < 0.5


def binary(logits, labels):
    return F.binary_cross_entropy_with_logits(logits, labels.to(logits.dtype))


BINARY = Rewrites("binary-loss", binary, binary_inputs)


@BINARY.correct()
@upcast
def signed_logits(logits, labels):
    return -F.logsigmoid(torch.where(labels, logits, -logits)).mean()


@BINARY.faulty()
@upcast
def kink_at_zero(logits, labels):
    """The loss is smooth, but the slopes that autograd gives its pieces at zero do not add up to its own."""
    return (logits.clamp_min(0) - logits * labels + logits.abs().neg().exp().log1p()).mean()


@BINARY.faulty(BFLOAT16)
def through_probabilities(logits, labels):
    return F.binary_cross_entropy(logits.sigmoid(), labels.to(logits.dtype))


def distil_inputs(dtype, n=6, vocabulary=24):
    return normal(dtype, n, vocabulary, grad=True), normal(dtype, n, vocabulary, std=2.0)


def softened(*logits):
    return ((t / TEMPERATURE).log_softmax(-1) for t in logits)


@upcast
def distil(student, teacher):
    return TEMPERATURE**2 * F.kl_div(*softened(student, teacher), reduction="batchmean", log_target=True)


DISTIL = Rewrites("distillation", distil, distil_inputs)


@DISTIL.correct()
@upcast
def row_chunks(student, teacher):
    total = 0.0
    for chunk in zip(student.split(4), teacher.split(4), strict=True):
        log_q, log_p = softened(*chunk)
        total = total + (log_p.exp() * (log_p - log_q)).sum()
    return total * (TEMPERATURE**2 / len(student))


@DISTIL.faulty(FLOAT32)
def zero_times_log_zero(student, teacher):
    log_q, log_p = softened(student, teacher)
    p = log_p.exp()
    return TEMPERATURE**2 * (p * (p.log() - log_q)).sum(-1).mean()


@DISTIL.faulty(BFLOAT16)
@upcast
def top_entries_only(student, teacher):
    log_q, log_p = softened(student, teacher)
    log_p, index = log_p.topk(min(50, log_p.shape[-1]))
    return TEMPERATURE**2 * (log_p.exp() * (log_p - log_q.gather(-1, index))).sum(-1).mean()


@DISTIL.faulty(FLOAT32)
def small_probabilities_skipped(student, teacher):
    log_q, log_p = softened(student, teacher)
    terms = torch.where(log_p.exp() > 1e-4, log_p.exp() * (log_p - log_q), 0)
    return TEMPERATURE**2 * terms.sum(-1).mean()


@DISTIL.faulty(BFLOAT16)
def mean_of_shard_means(student, teacher):
    shards = zip(student.chunk(2), teacher.chunk(2), strict=True)
    return torch.stack([distil(*shard) for shard in shards]).mean()


def regression_inputs(dtype, n=8, outputs=3):
    return normal(dtype, n, outputs, std=0.2, grad=True), normal(dtype, n, outputs, std=0.2)


def huber(predicted, target):
    return F.huber_loss(predicted, target, delta=2.0)


HUBER = Rewrites("huber", huber, regression_inputs)


class Huber(torch.autograd.Function):
    @staticmethod
    def forward(ctx, predicted, target):
        error = predicted.float() - target.float()
        clipped = error.clamp(-2, 2)
        ctx.save_for_backward(clipped / error.numel())
        return (clipped * (error - clipped / 2)).mean().to(predicted.dtype)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0], None


class HuberUnitUpstream(Huber):
    @staticmethod
    def backward(ctx, grad):
        (slope,) = ctx.saved_tensors
        return slope if grad <= 1 else grad * slope, None


class HuberHalfSaved(Huber):
    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].half().float(), None


@HUBER.correct()
def custom_function(predicted, target):
    return Huber.apply(predicted, target)


@HUBER.faulty(FLOAT32)
def only_loss_scaling_applied(predicted, target):
    """The product is skipped unless the upstream gradient is above one, so weights below one are lost."""
    return HuberUnitUpstream.apply(predicted, target)


@HUBER.faulty()
def slope_kept_in_float16(predicted, target):
    """In bfloat16 this shows only where small gradients underflow."""
    return HuberHalfSaved.apply(predicted, target)


@HUBER.faulty(BFLOAT16)
@upcast
def linear_part_not_scaled(predicted, target):
    error = (predicted - target).abs()
    return torch.where(error < 2, error.square() / 2, error).mean()


@HUBER.faulty()
@upcast
def squeezed_prediction(predicted, target):
    """With one output, a vector meets a column and they broadcast to a square."""
    error = predicted.squeeze(-1) - target
    return huber(error, torch.zeros_like(error))


def class_inputs(dtype, n=8, classes=20):
    return normal(dtype, n, classes, grad=True), torch.randint(classes, (n,))


@upcast
def smoothed(logits, labels):
    z_loss = Z_LOSS * logits.logsumexp(-1).square().mean()
    return F.cross_entropy(logits, labels, label_smoothing=SMOOTHING) + z_loss


SMOOTHED = Rewrites("smoothed-loss", smoothed, class_inputs)


@SMOOTHED.correct()
@upcast
def soft_targets(logits, labels):
    classes = logits.shape[-1]
    target = F.one_hot(labels, classes).to(logits.dtype) * (1 - SMOOTHING) + SMOOTHING / classes
    return (Z_LOSS * logits.logsumexp(-1).square() - (target * logits.log_softmax(-1)).sum(-1)).mean()


@SMOOTHED.faulty()
@upcast
def z_loss_without_gradient(logits, labels):
    z_loss = Z_LOSS * logits.detach().logsumexp(-1).square().mean()
    return F.cross_entropy(logits, labels, label_smoothing=SMOOTHING) + z_loss


@SMOOTHED.faulty(BFLOAT16)
def labels_packed_with_logits(logits, labels):
    """A label above 256 is rounded to a neighbour."""
    packed = torch.cat([logits, labels[:, None].to(logits.dtype)], 1)
    return smoothed(packed[:, :-1], packed[:, -1].long().clamp_max(logits.shape[1] - 1))


def view_inputs(dtype, n=6, d=12):
    return normal(dtype, n, d, grad=True), normal(dtype, n, d, grad=True)


def similarities(a, b):
    return F.normalize(a, dim=-1) @ F.normalize(b, dim=-1).T / 0.1


@upcast
def contrastive(a, b):
    logits, labels = similarities(a, b), torch.arange(len(a))
    return (F.cross_entropy(logits, labels) + F.cross_entropy(logits.T, labels)) / 2


CONTRASTIVE = Rewrites("contrastive", contrastive, view_inputs)


@CONTRASTIVE.faulty(BFLOAT16)
@upcast
def gathered_without_gradient(a, b):
    labels = torch.arange(len(a))
    return (
        sum(F.cross_entropy(similarities(own, other.detach()), labels) for own, other in [(a, b), (b, a)]) / 2
    )


@CONTRASTIVE.faulty(FLOAT32)
def negatives_from_own_chunk(a, b):
    return sum(contrastive(x, y) * len(x) for x, y in zip(a.split(64), b.split(64), strict=True)) / len(a)
