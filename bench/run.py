"""Measures opscope against its targets, each beside its peer. docs/benchmarks.md has the method.

Usage: run.py [PART...], where the parts are overhead, windows, shapes, report, scale, reading,
inline, diff, levels, neighbours and models.
"""

from __future__ import annotations

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import diff_accuracy
import opscope
import scale
import torch
import workloads
from overhead import Observer, added_shares, empty_callback, recorder, torch_profiler
from targets import run_parts, show

MIB = 1 << 20
# At level ops this many steps hold one change of chunk, as they do in a long run.
ROUND_STEPS = 14


def overhead() -> None:
    """Added time on the reference workload"""
    step = workloads.reference()
    observers: dict[str, Observer] = {
        "nothing (the noise)": contextlib.nullcontext,
        "empty callback": empty_callback,
        "empty callback, nodes and scopes only": lambda: empty_callback(operators=False),
        "torch.profiler": torch_profiler(),
        "ops": recorder(),
        "modules": recorder(level="modules"),
    }
    bare, added = added_shares(step, observers, rounds=200, steps=ROUND_STEPS)
    show("bare step", bare * 1e3, "ms")
    for name, share in added.items():
        show(name, share * 100, "%")
    show("ops / empty callback", added["ops"] / added["empty callback"], "x", most=1.15)
    floor = added["empty callback, nodes and scopes only"]
    show("modules / its empty callback", added["modules"] / floor, "x", most=1.3)
    show("ops / torch.profiler", added["ops"] / added["torch.profiler"], "x", most=0.65)
    show("modules / torch.profiler", added["modules"] / added["torch.profiler"], "x", most=0.2)
    observers = {name: observers[name] for name in ("torch.profiler", "modules")}
    warm = added_shares(step, observers, 60, ROUND_STEPS, releases_memory=False)[1]
    ratio = warm["modules"] / warm["torch.profiler"]
    show("modules / torch.profiler with warm pages", ratio, "x", most=0.2)
    for level in ("ops", "modules"):
        with tempfile.TemporaryDirectory() as folder:
            with opscope.profile(folder, level) as run:
                for _ in range(100):
                    step()
            share = run.report().recorder_share
        show(f"{level}, as its report estimates it", share / (1 - share) * 100, "%")


def windows() -> None:
    """Added time on the reference workload while little or nothing is recorded"""
    step = workloads.reference()
    outside = {"outside": recorder(steps="1000000:")}
    show("outside a window", added_shares(step, outside, 400, 3)[1]["outside"] * 100, "%", most=1)
    stopped = subprocess.check_output([sys.executable, Path(__file__).with_name("after_stop.py")])
    show("after stop, against a process that never recorded", float(stopped) * 100, "%", most=1)
    observers = {"sampled": recorder(every=100), "torch": torch_profiler()}
    added = added_shares(step, observers, rounds=200, steps=ROUND_STEPS)[1]
    # The first warm-up step is the sampled one, so its share comes from a measurement of its own.
    full = added_shares(step, {"ops": recorder()}, rounds=20, steps=ROUND_STEPS)[1]["ops"]
    sampled = 0.99 * added["sampled"] + 0.01 * full
    show("--every 100", sampled * 100, "%")
    show("--every 100 / torch.profiler", sampled / added["torch"], "x", most=0.2)


def shapes() -> None:
    """Added time, size and memory at level shapes"""
    step = workloads.reference()
    observers = {
        "empty callback that asks for inputs": lambda: empty_callback(inputs=True),
        "shapes": recorder(level="shapes"),
        "torch.profiler with shapes and stacks": torch_profiler(
            record_shapes=True, with_stack=True
        ),
    }
    added = added_shares(step, observers, rounds=60, steps=ROUND_STEPS)[1]
    for name, share in added.items():
        show(name, share * 100, "%")
    floor, ours, theirs = added.values()
    show("shapes / its empty callback", ours / floor, "x", most=1.2)
    show("shapes / torch.profiler", ours / theirs, "x", most=0.4)
    with tempfile.TemporaryDirectory() as folder:
        with opscope.profile(folder, "shapes") as run:
            for _ in range(81):
                step()
        operators = sum(row["calls"] for row in run.report("ops").rows)
        size = sum(file.stat().st_size for file in run.path.iterdir())
    show("trace size an operator", size / operators, "bytes", most=20)
    for steps in (20_000, 200_000):
        result = scale.measure(steps, new_shapes=True)
        show(
            f"recording {steps:,} steps of new shapes",
            result["recording_bytes"] / MIB,
            "MiB",
            most=32,
        )
        show("reporting their calls", result["reporting_bytes"] / MIB, "MiB", most=32)


def report() -> None:
    """From stop to the operator table, and the size of the trace"""
    step, steps = workloads.reference(), 81
    step()
    with tempfile.TemporaryDirectory() as folder:
        with opscope.profile(folder) as run:
            for _ in range(steps):
                step()
            start = time.perf_counter()
        table = run.report("ops")
        str(table)
        ours = time.perf_counter() - start
        size = sum(file.stat().st_size for file in run.path.iterdir())
    with torch_profiler()() as profiler:
        for _ in range(steps):
            step()
        start = time.perf_counter()
    profiler.key_averages()
    theirs = time.perf_counter() - start
    operators = sum(row["calls"] for row in table.rows)
    show("operators", operators / 1e3, "k")
    show("opscope", ours * 1e3, "ms")
    show("torch.profiler", theirs * 1e3, "ms")
    show("torch.profiler / opscope", theirs / ours, "x", least=300)
    show("trace size an operator", size / operators, "bytes", most=6)


def scaling() -> None:
    """Extra memory and reporting time, at 1 and at 10 million operators"""
    small, large = scale.measure(425), scale.measure(4250)
    for result in (small, large):
        size = f"{result['operators'] / 1e6:.1f} million operators"
        show(f"recording {size}", result["recording_bytes"] / MIB, "MiB", most=32)
        show(f"reporting {size}", result["reporting_bytes"] / MIB, "MiB", most=32)
        show(f"reporting {size}", result["reporting_s"] * 1e3, "ms")
    show(
        "time for ten times the operators",
        large["reporting_s"] / small["reporting_s"],
        "x",
        most=12,
    )


def reading() -> None:
    """The summary of one file of 10 million operators, whole and in part"""
    seconds = scale.reading_seconds(4250)
    for way, taken in seconds.items():
        show(way, taken * 1e3, "ms")
    show("ten steps / the whole", seconds["ten steps"] / seconds["two cores"], "x", most=0.1)
    show("two cores against one", seconds["one core"] / seconds["two cores"], "x", least=1.5)
    show("two reports against one", 2 * seconds["one core"] / seconds["two reports"], "x")


def inline() -> None:
    """Recorded time against bare time, for a forward that makes a module for each layer"""
    for name, calls_forward in (("model(x)", False), ("model.forward(x)", True)):
        ratios = []
        for layers in (200, 2000):
            step = workloads.inline_modules(layers, calls_forward)
            ratios.append(1 + added_shares(step, {"ops": recorder()}, 15, 3, 2)[1]["ops"])
            show(f"{name}, {layers:,} layers", ratios[-1], "x")
        show(f"{name}, 2,000 layers against 200", ratios[1] / ratios[0], "x", most=1.2)


def models() -> None:
    """Added time on full-size models"""
    for make in (workloads.distilgpt2, workloads.resnet18):
        observers: dict[str, Observer] = {
            "nothing (the noise)": contextlib.nullcontext,
            "ops": recorder(),
            "torch.profiler": torch_profiler(),
        }
        step = make()
        step()
        bare, added = added_shares(step, observers, rounds=15, steps=1, warm_up=0)
        show(f"{make.__name__}: bare step", bare * 1e3, "ms")
        for name, share in added.items():
            show(f"{make.__name__}: {name}", share * 100, "%")


def main() -> int:
    parts = {
        "overhead": overhead,
        "windows": windows,
        "shapes": shapes,
        "report": report,
        "scale": scaling,
        "reading": reading,
        "inline": inline,
        "diff": diff_accuracy.diff,
        "levels": diff_accuracy.levels,
        "neighbours": diff_accuracy.neighbours,
        "models": models,
    }
    return run_parts(parts, __doc__, torch.__version__)


if __name__ == "__main__":
    sys.exit(main())
