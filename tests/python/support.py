"""Models with planted delays, and ways to run the installed program."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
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


class Timer:
    """Times a block in which delays are planted, to bound what a recording of the block may show.

    A stall of the machine lengthens a delay, or the time outside all of them. The recording sees
    the same stall, so it moves or widens the bounds, and cannot put a right figure outside them.
    """

    def __init__(self, *delays):
        self._delays = delays

    def __enter__(self):
        for delay in self._delays:
            delay.ns = 0
        self._start_ns = time.perf_counter_ns()
        return self

    def __exit__(self, *_):
        self.ns = time.perf_counter_ns() - self._start_ns

    def holding(self, *delays):
        """Equals the times that a span can take if it holds these delays and none of the others."""
        rest_ns = self.ns - sum(delay.ns for delay in self._delays)
        least_ns = sum(delay.ns for delay in delays)
        # The recorder has another clock, whose rate it knows to better than a thousandth.
        return pytest.approx(least_ns + rest_ns / 2, abs=rest_ns / 2 + least_ns / 1000)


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


class Samples(torch.utils.data.Dataset):
    """Calls `load(index)` for each sample."""

    def __init__(self, count, load):
        self.count, self.load = count, load

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.load(index)
        return torch.ones(4)


def mlp():
    return nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4))


def train(model, steps, after_step=lambda: None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.ones(2, 4)).sum().backward()
        optimizer.step()
        after_step()


def train_on(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in batches:
        model(batch).sum().backward()
        optimizer.step()


def causes(recording):
    return {row["step"]: row["cause"] for row in recording.report("steps").rows if row["slow"]}


def alarms(recording):
    return {row["kind"]: row for row in recording.report().rows if row["alarm"]}


def modules(recording, **query):
    return {row["path"]: row for row in recording.report("modules", **query).rows}


def calls(recording, **query):
    return {row["name"]: row["calls"] for row in recording.report("ops", **query).rows}


def python_rows(recording, **query):
    """By the last part of the function's name. Of several, the largest."""
    rows = sorted(recording.report("python", **query).rows, key=lambda row: row["total_ns"])
    return {row["function"].rpartition(".")[2]: row for row in rows}


def execute(*command, env=None, timeout=300):
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
    )


def check(*command, env=None):
    result = execute(*command, env=env, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_tests(path, env):
    """In a process of their own."""
    pytest_options = ("-q", "--tb=short", "-p", "no:cacheprovider")
    check(sys.executable, "-m", "pytest", *pytest_options, path, env=env)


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
