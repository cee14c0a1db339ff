"""A Keras optimizer behind torch's interface, so that it can be checked. It needs Keras 3.

gateclock check examples/optimizers/keras_adam.py:adam --reference torch.optim:Adam
"""

import os

import torch

os.environ["KERAS_BACKEND"] = "torch"
import keras


class FromKeras(torch.optim.Optimizer):
    def __init__(self, params, optimizer):
        super().__init__(params, {"lr": float(optimizer.learning_rate)})
        if len(self.param_groups) > 1:
            raise NotImplementedError("Keras has no parameter groups")
        self.optimizer, self.weights = optimizer, self.param_groups[0]["params"]
        self.variables = [keras.Variable(p.detach().clone(), dtype=p.dtype) for p in self.weights]
        optimizer.build(self.variables)

    @torch.no_grad()
    def step(self):
        self.optimizer.learning_rate = self.param_groups[0]["lr"]
        if any(p.grad is not None for p in self.weights):
            self.optimizer.apply([p.grad for p in self.weights], self.variables)
        for p, variable in zip(self.weights, self.variables, strict=True):
            p.copy_(variable.value)

    def state_dict(self):
        raise NotImplementedError("Keras saves its state in its own way")


def adam(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-7, amsgrad=False):
    return FromKeras(params, keras.optimizers.Adam(lr, *betas, epsilon=eps, amsgrad=amsgrad))
