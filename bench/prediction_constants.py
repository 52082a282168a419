"""Measures the two costs that findings assume, on other programs than those which check them."""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import opscope
import targets
import torch
import transformers
from torch import nn


def median_us(call: Callable[[], Any], before: Callable[[], Any]) -> float:
    times = []
    for _ in range(100):
        before()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def node_us(model: Any, inputs: Any) -> float:
    first = torch._C._autograd._get_sequence_nr()
    model.eval()(inputs)
    nodes = int(torch._C._autograd._get_sequence_nr() - first)
    differences = [
        median_us(lambda: model(inputs), lambda: torch.set_grad_enabled(True))
        - median_us(lambda: model(inputs), lambda: torch.set_grad_enabled(False))
        for _ in range(5)
    ]
    torch.set_grad_enabled(True)
    return statistics.median(differences) / nodes


def assumed_node_us() -> float:
    """What findings assume on this machine."""
    model, inputs = nn.Tanh(), torch.ones(10_000, requires_grad=True)
    with tempfile.TemporaryDirectory() as folder:
        with opscope.profile(folder) as run:
            for _ in range(20):
                model(inputs)
        (finding,) = (row for row in run.report().rows if row["kind"] == "unused_gradients")
    return float(finding["saving_ns"]) / 1e3


def transformer(name: str, width: int) -> tuple[Any, Any]:
    sizes = {"num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 2 * width}
    config = transformers.AutoConfig.for_model(name, hidden_size=width, vocab_size=100, **sizes)
    return transformers.AutoModel.from_config(config), torch.randint(100, (1, 16))


def nodes() -> None:
    """What recording a node adds to forward"""
    convolutions = (
        (nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(10)
    )
    layers = ((nn.Linear(128, 128), nn.GELU()) for _ in range(10))
    models = {
        "BERT, width 64": transformer("bert", 64),
        "BERT, width 256": transformer("bert", 256),
        "Llama, width 64": transformer("llama", 64),
        "GRU": (nn.GRU(32, 32), torch.ones(20, 4, 32)),
        "convolutions": (nn.Sequential(*sum(convolutions, ())), torch.ones(1, 8, 8, 8)),
        "MLP, width 128": (nn.Sequential(*sum(layers, ())), torch.ones(32, 128)),
    }
    costs = {name: node_us(*model) for name, model in models.items()}
    for name, cost in {**costs, "median": statistics.median(costs.values())}.items():
        targets.show(name, cost, "µs")
    targets.show("assumed", assumed_node_us(), "µs")


def batches() -> None:
    """Taking a batch that a worker has ready"""
    loader = torch.utils.data.DataLoader([torch.ones(64, 64)] * 200, batch_size=None, num_workers=1)
    ready = iter(loader)
    targets.show("median", median_us(lambda: next(ready), lambda: time.sleep(0.002)), "µs")


if __name__ == "__main__":
    torch.set_num_threads(1)
    targets.run_parts({"nodes": nodes, "batches": batches}, __doc__, torch.__version__)
