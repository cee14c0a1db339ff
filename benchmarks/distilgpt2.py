"""One AdamW step of distilgpt2, with eager attention and with SDPA. It downloads the model."""

from functools import cache, partial

import torch
from transformers import AutoConfig, AutoModelForCausalLM

NAME = "distilbert/distilgpt2"


@cache
def skeleton(attention):
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(
            AutoConfig.from_pretrained(NAME), attn_implementation=attention
        ).eval()


@cache
def pretrained():
    return {
        name: weight.detach().clone()
        for name, weight in AutoModelForCausalLM.from_pretrained(NAME).named_parameters()
    }


def inputs(batch=2, length=32):
    return pretrained(), torch.randint(50257, (batch, length))


def step(attention, weights, tokens):
    for weight in weights.values():
        weight.requires_grad_()
    loss = torch.func.functional_call(skeleton(attention), weights, (tokens,), {"labels": tokens}).loss
    loss.backward()
    optimizer = torch.optim.AdamW(weights.values(), lr=1e-4)
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


eager, sdpa = partial(step, "eager"), partial(step, "sdpa")
