"""Three AdamW steps of a one-block transformer, with eager and with fused attention."""

import sys
from functools import partial
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.pairs.known import training

eager, fused = training.eager_steps, training.fused_attention
inputs = partial(training.transformer_inputs, torch.float32)
