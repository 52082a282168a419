"""Times small models with and without recording, to find what an event costs on this machine."""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from opscope import _adapter, _core, _sessions

Phases = Sequence[Callable[[], object]]  # Of one step.

_ROUNDS, _STEPS = 5, 16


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


def training(model: Any, batch: Any, learning_rate: float = 1e-6) -> Phases:
    optimizer = torch.optim.SGD(model.parameters(), learning_rate)
    losses: list[Any] = []
    return [
        lambda: losses.append(model(batch).sum()),
        lambda: losses.pop().backward(),
        lambda: (optimizer.step(), optimizer.zero_grad()),
    ]


def _inference(model: Any, batch: Any) -> Phases:
    return [torch.no_grad()(lambda: model(batch))]


def _workloads() -> list[Phases]:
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
        (stack(2, lambda: [nn.Linear(8, 8), nn.ReLU()]), torch.ones(2, 8)),
    ]
    # Longer steps tell what an event costs from what a step does.
    longer = [
        (Repeated(nn.RNNCell(32, 32), lambda cell, x: cell(x, x), 40), torch.ones(32, 32)),
        (stack(6, lambda: [nn.Linear(256, 256), nn.Tanh()]), torch.ones(32, 256)),
    ]
    steps = [make(*it) for make in (training, _inference) for it in models]
    return [*(training(*it) for it in longer), *steps]


def _time_ns(phase: Callable[[], object]) -> int:
    start_ns = time.perf_counter_ns()
    phase()
    return time.perf_counter_ns() - start_ns


def _median_ns(phases: Phases, count: int) -> list[float]:
    """The steps before those that count bring the workload back into the caches."""
    steps = [[_time_ns(phase) for phase in phases] for _ in range(count // 2 + count)]
    return [statistics.median(times[-count:]) for times in zip(*steps, strict=True)]


def _start(level: str, folder: str) -> int:
    return _sessions.start(_core.Options(level, temporary=True, gpu=False), folder)[0]


def _run_round(phases: Phases, level: str) -> _core.CalibrationRound:
    with tempfile.TemporaryDirectory() as folder:
        before_ns = _median_ns(phases, _STEPS // 2)
        session = _start(level, folder)
        recorded_ns = _median_ns(phases, _STEPS)
        timed_ns = _core.mean_timed_ns(session)
        _sessions.stop(session)
        after_ns = _median_ns(phases, _STEPS // 2)
    bare_ns = [statistics.mean(it) for it in zip(before_ns, after_ns, strict=True)]
    return _core.CalibrationRound(bare_ns, recorded_ns, timed_ns)


def _count_events(phases: Phases, level: str, recorded_phases: int) -> list[float]:
    """In the first phases of a step that follows some others."""
    earlier_steps = 4
    with tempfile.TemporaryDirectory() as folder:
        session = _start(level, folder)
        for phase in [*phases] * earlier_steps + [*phases[:recorded_phases]]:
            phase()
        _sessions.stop(session)
        for phase in phases[recorded_phases:]:
            phase()
        return _core.count_events(next(Path(folder).glob("*.opscope")), earlier_steps)


def _case(phases: Phases, level: str, *rounds: _core.CalibrationRound) -> _core.CalibrationCase:
    events_so_far = [_count_events(phases, level, last + 1) for last in range(len(phases))]
    return _core.CalibrationCase(events_so_far, rounds)


def calibrate() -> str:
    """Keeps the result for later recordings, and says what came of it."""
    file = _adapter.cost_ratios_file(_adapter.build())
    torch.set_num_threads(1)
    cases = [(phases, level) for phases in _workloads() for level in ("modules", "ops", "shapes")]
    # The cases take turns, so that a busy moment of the machine spoils one round of each.
    rounds = [[_run_round(*case) for case in cases] for _ in range(_ROUNDS)]
    found = _core.fit_cost_ratios(
        [_case(*case, *own) for case, *own in zip(cases, *rounds, strict=True)]
    )
    if found is None:
        return (
            "not calibrated, because the machine's speed varied too much. "
            "Run `opscope doctor` when it idles."
        )
    if not found.write(file):
        return f"not calibrated, because {file} cannot be written. Set OPSCOPE_CACHE."
    return (
        f"calibrated: the phases of tiny models are off by {found.error:.1%} of a step, "
        f"against {found.default_error:.1%} by default"
    )


if __name__ == "__main__":
    print(calibrate())
