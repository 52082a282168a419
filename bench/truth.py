"""How close the reported times come to those of a run that nothing observes.

Usage: truth.py [PART...], where the parts are truth, steps, budget and million.
docs/benchmarks.md has the method.
"""

from __future__ import annotations

import gc
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cost_workloads
import opscope
import torch
import workloads
from overhead import step_seconds, torch_profiler
from targets import run_parts, show

LEVELS = ("modules", "ops", "shapes")
ROUNDS, WARM_UP, STEPS = 15, 20, 20

Times = dict[str, float]  # Of a step, under "step", and of its parts.


def _timed(step: Callable[[], dict[str, int]], warm_up: int, count: int = STEPS) -> Times:
    times = [step() for _ in range(warm_up + count)][warm_up:]
    return {name: statistics.median(it[name] for it in times) for name in times[0]}


def _reported(step: Callable[[], Any], level: str) -> Times:
    with tempfile.TemporaryDirectory() as folder:
        with opscope.profile(folder, level) as run:
            for _ in range(WARM_UP + STEPS):
                step()
        window = (WARM_UP, WARM_UP + STEPS)
        rows = run.report("steps", steps=window).rows
        step_ns = statistics.median(row["wall_ns"] - row["recorder_ns"] for row in rows)
        shares = {row["path"]: row["share"] for row in run.report("modules", steps=window).rows}
    return {"step": step_ns} | {path: share * step_ns for path, share in shares.items()}


def _under_torch_profiler(step: Callable[[], dict[str, int]], level: str) -> Times:
    """It takes nothing out, so what it reports is the time that passes under it."""
    with torch_profiler(record_shapes=level == "shapes", with_stack=level == "shapes")():
        times = _timed(step, 4, 8)
    gc.collect()
    return times


def _errors(
    step: Callable[[], dict[str, int]], observe: Callable[[], Times]
) -> tuple[float, float]:
    """In percent: that of the step, and the largest of any part's share."""
    rounds: list[Times] = []
    for _ in range(ROUNDS):
        before, seen, after = _timed(step, 4, 10), observe(), _timed(step, 8, 10)
        bare = {name: (before[name] + after[name]) / 2 for name in before}
        errors = {name: seen[name] / seen["step"] - bare[name] / bare["step"] for name in bare}
        rounds.append(errors | {"step": seen["step"] / bare["step"] - 1})
    medians = {name: 100 * statistics.median(it[name] for it in rounds) for name in rounds[0]}
    return medians.pop("step"), max(map(abs, medians.values()), default=0)


def truth() -> None:
    """Errors against the program's own clock"""
    for name, model in (cost_workloads.unlike() | cost_workloads.mixed()).items():
        _compare(name, model.timed_step)


def _compare(name: str, step: Callable[[], dict[str, int]]) -> None:
    step()
    gc.collect()
    gc.freeze()
    for level in LEVELS:
        whole, share = _errors(step, lambda: _reported(step, level))  # noqa: B023
        show(f"{name}, {level}: step", whole, "%", least=-3, most=3)
        show(f"{name}, {level}: share", share, "points", most=1.5)
    for level in LEVELS[1:]:
        whole, share = _errors(step, lambda: _under_torch_profiler(step, level))  # noqa: B023
        show(f"{name}, torch.profiler as {level}: step", whole, "%")
        show(f"{name}, torch.profiler as {level}: share", share, "points")


def steps() -> None:
    """Errors of a whole step, in training, inference and compiled models"""
    for name, untimed in cost_workloads.uniform().items():

        def step(run: Callable[[], None] = untimed) -> dict[str, int]:
            start_ns = time.perf_counter_ns()
            run()
            return {"step": time.perf_counter_ns() - start_ns}

        for level in LEVELS:
            error = _errors(step, lambda: _reported(step, level))[0]  # noqa: B023
            show(f"{name}, {level}", error, "%")


def budget() -> None:
    """Added time on the reference workload with --budget 1, in runs of 2,000 steps"""
    step, added = workloads.reference(), []
    step_seconds(step, 50, 0)
    gc.collect()
    gc.freeze()
    for _ in range(7):
        before = step_seconds(step, 500, 8)
        with tempfile.TemporaryDirectory() as folder, opscope.profile(folder, budget=1):
            observed = step_seconds(step, 2000, 8)
        added.append(2 * observed / (before + step_seconds(step, 500, 8)) - 1)
    show("--budget 1", 100 * statistics.median(added), "%", most=1.5)
    show("the spread of the runs", 100 * statistics.stdev(added), "points")


def million() -> None:
    """A million short training steps with --budget 1"""
    model, batch = torch.nn.Linear(2, 2), torch.ones(2)
    optimizer = torch.optim.SGD(model.parameters(), 1e-9)
    with tempfile.TemporaryDirectory() as folder:
        with opscope.profile(folder, budget=1) as run:
            for _ in range(1_000_000):
                model(batch).sum().backward()
                optimizer.step()
        show("size of a step", sum(it.stat().st_size for it in run.path.iterdir()) / 1e6, "bytes")
        program = str(Path(sys.executable).with_name("opscope"))
        for view in ("summary", "steps", "modules"):
            report = [program, "report", folder, "--view", view]
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                subprocess.run(report, check=True, capture_output=True)
                seconds.append(time.perf_counter() - start)
            show(f"--view {view}", min(seconds), "s", most=1)


if __name__ == "__main__":
    parts = {"truth": truth, "steps": steps, "budget": budget, "million": million}
    sys.exit(run_parts(parts, __doc__, torch.__version__))
