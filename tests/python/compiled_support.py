"""Modules that torch.compile can put into one graph, with planted delays or planted work."""

import functools

import torch
from support import Delay
from torch import nn

DELAYS = [Delay(seconds) for seconds in (0, 0.004, 0.008, 0.016, 0.032)]


@torch.library.custom_op("planted::wait", mutates_args=())
def wait(x: torch.Tensor, delays: torch.Tensor) -> torch.Tensor:
    """A tensor chooses the delay, so that modules with different ones share their code."""
    DELAYS[int(delays[0])]()
    return x.clone()


wait.register_fake(lambda x, delays: torch.empty_like(x))
wait.register_autograd(
    lambda ctx, grad: (wait(grad, ctx.saved_tensors[0][1:]), None),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[1]),
)


class Waits(nn.Module):
    def __init__(self, forward=0, backward=0):
        super().__init__()
        self.register_buffer("delays", torch.tensor([forward, backward]))

    def forward(self, x):
        return wait(x, self.delays)


def decorator(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Block(nn.Module):
    def __init__(self, forward=0, backward=0, between=None):
        super().__init__()
        self.first, self.second, self.between = Waits(forward, 0), Waits(0, backward), between

    @decorator
    def forward(self, x):
        x = self.first(x)
        if self.between:
            self.between()
        return self.second(x)


class Net(nn.Module):
    def __init__(self, between=None):
        super().__init__()
        self.blocks = nn.ModuleList([Block(1, 2), Block(3, 4, between)])

    def forward(self, x):
        for block in self.blocks[:2]:
            x = block(x)
        return x


class Sines(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.count = count

    def forward(self, x):
        for _ in range(self.count):
            x = x.sin()
        return x
