"""Measures opscope.trace against its targets, each beside its peer. See docs/benchmarks.md.

Usage: tracer.py [PART...], where the parts are replay, fusion, passes, models and first.
"""

from __future__ import annotations

import contextlib
import io
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import opscope
import torch
import transformers
import workloads
from targets import run_parts, show
from torch.jit._trace import trace as jit_trace  # The newest torch has dropped its public name.

Work = Callable[[], object]


def race(contenders: dict[str, Work], rounds: int, calls: int) -> dict[str, float]:
    """The median seconds a call, over rounds in shuffled order."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for work in list(contenders.values()) * 5:  # Past tracing and profiling.
        work()
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(contenders), len(contenders)):
            start = time.perf_counter()
            for _ in range(calls):
                contenders[name]()
            seconds[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(times) for name, times in seconds.items()}


def reference() -> tuple[Any, Any]:
    model, batch = workloads.reference_model()
    model.config.use_cache = False
    return model.eval(), batch["input_ids"]


def bert() -> tuple[Any, Any]:
    return transformers.BertModel(transformers.BertConfig()).eval(), torch.randint(999, (1, 8))


def resnet18() -> tuple[Any, Any]:
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    return transformers.ResNetForImageClassification(config).eval(), torch.randn(1, 3, 224, 224)


MODELS = {make.__name__: make for make in (reference, bert, resnet18)}


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """torch.jit.trace cannot return transformers' outputs."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Any) -> Any:
        return self.model(x)[0]


def require_replays(traced: Any) -> None:
    if traced.fallbacks or not traced.replays:
        sys.exit(f"The benchmark did not replay: {traced.fallbacks}")


def forward_times(model: Any, x: Any, rounds: int, calls: int) -> dict[str, float]:
    traced = opscope.trace(model)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        jit = jit_trace(FirstOutput(model), x, check_trace=False)
        contenders: dict[str, Work] = {
            "eager": lambda: model(x),
            "torch.jit.trace": lambda: jit(x),
            "replay": lambda: traced(x),
        }
        times = race(contenders, rounds, calls)
        torch.testing.assert_close(traced(x), model(x))
    require_replays(traced)
    return times


def replay() -> None:
    """The reference model"""
    model, tokens = reference()
    times = forward_times(model, tokens, rounds=60, calls=20)
    for name, seconds in times.items():
        show(f"forward: {name}", seconds * 1e6, "us")
    show("forward: eager / replay", times["eager"] / times["replay"], "x", least=3)
    ratio = times["torch.jit.trace"] / times["replay"]
    show("forward: torch.jit.trace / replay", ratio, "x", least=1.3)

    traced, parameters = opscope.trace(model), list(model.parameters())

    def step(call: Any) -> None:
        call(tokens, labels=tokens).loss.backward()
        for parameter in parameters:
            parameter.grad = None

    for mode in ("eval", "train"):
        model.train(mode == "train")
        times = race({"eager": lambda: step(model), "replay": lambda: step(traced)}, 40, 10)
        for name, seconds in times.items():
            show(f"with backward, {mode}(): {name}", seconds * 1e6, "us")
        ratio = times["eager"] / times["replay"]
        show(f"with backward, {mode}(): eager / replay", ratio, "x", least=2.5)
    require_replays(traced)


def fusion() -> None:
    """A chain of eight elementwise operators on 4 million floats"""
    x, y = torch.randn(2, 4_000_000)
    chains: dict[str, Callable[[Any, Any], Any]] = {
        "arithmetic": lambda x, y: (((x * y + 1).relu() * 0.5 - y).abs() + x) * 3,
        "with tanh and sigmoid": lambda x, y: ((x * y + 1).tanh() * 0.5 - y).sigmoid() * x + 3,
    }
    # In the middle of a graph the kernel keeps to torch's own tanh, which takes most of the time.
    inner = "the same, and then a sum"
    chains[inner] = lambda x, y: chains["with tanh and sigmoid"](x, y).sum()
    for title, chain in chains.items():
        fused, unfused = opscope.trace(chain), opscope.trace(chain, optimize=False)
        times = race({"fused": partial(fused, x, y), "unfused": partial(unfused, x, y)}, 15, 3)
        torch.testing.assert_close(fused(x, y), chain(x, y))
        require_replays(unfused)
        for name, seconds in times.items():
            show(f"{title}: {name}", seconds * 1e3, "ms")
        ratio = times["unfused"] / times["fused"]
        show(f"{title}: unfused / fused", ratio, "x", least=None if title == inner else 2)


def compiling_ms(layers: int) -> float:
    """Of all the passes and their lints, as time=True prints it."""

    def network(x: Any, weight: Any) -> Any:
        for _ in range(layers):  # Work for each pass: dead, repeated, constant and fusible nodes.
            x.cos()
            x = ((x.sin() + x.sin()) * torch.arange(4.0).exp()).tanh() @ weight
        return x

    traced = opscope.trace(network, time=True, profile_runs=1)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for _ in range(2):
            traced(torch.ones(4, 4), torch.eye(4))
    require_replays(traced)
    return sum(map(float, re.findall(r"compiling time: (\S+) ms", printed.getvalue())))


def passes() -> None:
    """The passes, on graphs of 450 and 4,500 nodes"""
    pairs = [(compiling_ms(50), compiling_ms(500)) for _ in range(15)]
    small, large = map(statistics.median, zip(*pairs, strict=True))
    show("450 nodes", small, "ms")
    show("4,500 nodes", large, "ms")
    show("time for ten times the nodes", large / small, "x", most=12)


def models() -> None:
    """Forward of full-size models"""
    for make in (bert, resnet18):
        times = forward_times(*make(), rounds=15, calls=1)
        for name, seconds in times.items():
            show(f"{make.__name__}: {name}", seconds * 1e3, "ms")
        show(f"{make.__name__}: eager / replay", times["eager"] / times["replay"], "x")


def time_first_result(model_name: str, tool: str) -> None:
    model, x = MODELS[model_name]()
    with torch.no_grad():
        model(x)
        start = time.perf_counter()
        (opscope.trace if tool == "opscope.trace" else torch.compile)(model)(x)
    print(time.perf_counter() - start)


def first() -> None:
    """Time to the first result, in a new process. torch.compile starts with an empty cache"""
    opscope.trace(torch.neg)(torch.ones(1))  # Builds the tracer, if this is its first use.
    for name in MODELS:
        for tool in ("opscope.trace", "torch.compile"):
            with tempfile.TemporaryDirectory() as cache:
                settings = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": cache}
                command = [sys.executable, __file__, "--first-result", name, tool]
                seconds = float(subprocess.check_output(command, env=settings))
            show(f"{name}: {tool}", seconds * 1e3, "ms")


def main() -> int:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    if sys.argv[1:2] == ["--first-result"]:
        time_first_result(*sys.argv[2:])
        return 0
    parts = {part.__name__: part for part in (replay, fusion, passes, models, first)}
    return run_parts(parts, __doc__, torch.__version__)


if __name__ == "__main__":
    sys.exit(main())
