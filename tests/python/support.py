"""Models with planted delays, and ways to run the installed program."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import torch
from torch import nn

OPSCOPE = str(Path(sys.executable).with_name("opscope"))
REPOSITORY = Path(__file__).parents[2]
OUTSIDE = "(outside any module)"


class Delay:
    """Sleeps, and keeps its own account of how long that really took."""

    def __init__(self, seconds=0.05):
        self.seconds, self.ns = seconds, 0

    def __call__(self, *_):
        start = time.perf_counter_ns()
        time.sleep(self.seconds)
        self.ns += time.perf_counter_ns() - start


class DelayInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, delay):
        ctx.delay = delay
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        ctx.delay()
        return grad, None


class Slow(nn.Module):
    def __init__(self, forward=None, backward=None):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4))
        self.in_forward, self.in_backward = forward, backward

    def forward(self, x):
        if self.in_forward:
            self.in_forward()
        x = x * self.weight
        return DelayInBackward.apply(x, self.in_backward) if self.in_backward else x


def mlp():
    return nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4))


def train(model, steps, after_step=lambda: None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.ones(2, 4)).sum().backward()
        optimizer.step()
        after_step()


def modules(recording, **query):
    return {row["path"]: row for row in recording.report("modules", **query).rows}


def calls(recording, **query):
    return {row["name"]: row["calls"] for row in recording.report("ops", **query).rows}


def execute(*command, env=None, timeout=300):
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
    )


def check(*command):
    result = execute(*command, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def cli(*arguments, **options):
    return execute(OPSCOPE, *arguments, **options)


def cli_json(trace, *arguments):
    result = cli("report", trace, "--format", "json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def script(source, name="train.py"):
    Path(name).write_text(textwrap.dedent(source))
    return name


def one_line(text):
    return " ".join(text.split())
