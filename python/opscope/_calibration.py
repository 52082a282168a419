"""Times small models with and without recording, to find what an event costs on this machine."""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from opscope import _adapter, _core, _sessions

Step = Callable[[], None]

_ROUNDS, _STEPS = 9, 16


class Repeated(nn.Module):  # type: ignore[misc]
    """Applies `function(layer, x)` many times."""

    def __init__(self, layer: Any, function: Callable[[Any, Any], Any], count: int) -> None:
        super().__init__()
        self.layer, self.function, self.count = layer, function, count

    def forward(self, x: Any) -> Any:
        for _ in range(self.count):
            x = self.function(self.layer, x)
        return x


def _attend(layer: Any, x: Any) -> Any:
    heads = (it.view(1, 8, 2, 16).transpose(1, 2) for it in layer(x).split(32, 2))
    attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
    return x + torch.tanh(0.5 * attended.transpose(1, 2).reshape(1, 8, 32).pow(3))


def stack(count: int, make_layers: Callable[[], list[Any]]) -> Any:
    return nn.Sequential(*(layer for _ in range(count) for layer in make_layers()))


def training(model: Any, batch: Any, learning_rate: float = 1e-6) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), learning_rate)

    def step() -> None:
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def _inference(model: Any, batch: Any) -> Step:
    def step() -> None:
        with torch.no_grad():
            for _ in range(3):
                model(batch)

    return step


def _workloads() -> list[Step]:
    """They differ in their mix of events, and in how much code runs between two alike."""

    def attention() -> list[Any]:
        attend = Repeated(nn.Linear(32, 96), _attend, 1)
        return [nn.LayerNorm(32), attend, nn.Dropout(), nn.Linear(32, 32), nn.GELU()]

    def convolution() -> list[Any]:
        return [nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU()]

    sines = Repeated(nn.Linear(4, 4), lambda _, x: x.sin(), 150)
    models = [
        (stack(4, attention), torch.ones(1, 8, 32)),
        (stack(5, convolution), torch.ones(2, 4, 6, 6)),
        (stack(25, lambda: [nn.Linear(16, 16), nn.Tanh()]), torch.ones(4, 16)),
        (Repeated(nn.GRUCell(8, 8), lambda cell, x: cell(x, x), 12), torch.ones(1, 8)),
        (nn.Sequential(sines.layer, sines), torch.ones(4)),
    ]
    # Longer steps tell what an event costs from what a step does.
    longer = [
        (Repeated(nn.RNNCell(32, 32), lambda cell, x: cell(x, x), 40), torch.ones(32, 32)),
        (stack(6, lambda: [nn.Linear(256, 256), nn.Tanh()]), torch.ones(32, 256)),
    ]
    steps = [make(*it) for make in (training, _inference) for it in models]
    return [*(training(*it) for it in longer), *steps]


def _median_ns(step: Step, count: int) -> float:
    times_ns = []
    for _ in range(count):
        start_ns = time.perf_counter_ns()
        step()
        times_ns.append(time.perf_counter_ns() - start_ns)
    return statistics.median(times_ns)


def _bare_ns(step: Step) -> float:
    _median_ns(step, _STEPS // 3)  # Brings the workload back into the caches.
    return _median_ns(step, _STEPS // 2)


def _run_round(step: Step, level: str) -> _core.CalibrationRound:
    with tempfile.TemporaryDirectory() as folder:
        before_ns = _bare_ns(step)
        session, _ = _sessions.start(_core.Options(level, temporary=True, gpu=False), folder)
        _median_ns(step, _STEPS // 2)  # The first steps meet each name, and are timed more often.
        _core.take_timed_ns(session)
        recorded_ns = _median_ns(step, _STEPS)
        timed_ns = [ns / _STEPS for ns in _core.take_timed_ns(session)]
        _sessions.stop(session)
        bare_ns = (before_ns + _bare_ns(step)) / 2
    return _core.CalibrationRound(bare_ns, recorded_ns, timed_ns)


def calibrate() -> str:
    """Keeps the result for later recordings, and says what came of it."""
    torch.set_num_threads(1)
    cases = [(step, level) for step in _workloads() for level in ("modules", "ops", "shapes")]
    # The cases take turns, so that a busy moment of the machine spoils one round of each.
    rounds = [[_run_round(*case) for case in cases] for _ in range(_ROUNDS)]
    found = _core.fit_cost_ratios(list(zip(*rounds, strict=True)))
    if found is None:
        return (
            "not calibrated, because the machine's speed varied too much. Try again when it idles."
        )
    file = _adapter.cost_ratios_file(_adapter.build())
    if not found.write(file):
        return f"not calibrated, because {file} cannot be written. Set OPSCOPE_CACHE."
    return (
        f"calibrated: steps of tiny operators are {found.error:.1%} off, "
        f"against {found.default_error:.1%} by default"
    )
