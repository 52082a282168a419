"""Measures opscope against its targets, each beside its peer. docs/benchmarks.md has the method.

Usage: run.py [PART...], where the parts are overhead, windows, report, scale and models.
"""

from __future__ import annotations

import contextlib
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import opscope
import scale
import torch
import workloads
from overhead import Observer, added_shares, empty_callback, recorder, torch_profiler

MIB = 1 << 20
_missed: list[str] = []


def show(
    name: str, value: float, unit: str, most: float | None = None, least: float | None = None
) -> None:
    verdict = ""
    if most is not None or least is not None:
        holds = (most is None or value <= most) and (least is None or value >= least)
        target = f"at most {most:g}" if most is not None else f"at least {least:g}"
        verdict = f"{'ok' if holds else 'MISSED'} ({target})"
        if not holds:
            _missed.append(name)
    print(f"  {name:<52}{value:>9.2f} {unit:<6}{verdict}", flush=True)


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
    # At level ops this many steps hold one change of chunk, as they do in a long run.
    bare, added = added_shares(step, observers, rounds=100, steps=14)
    show("bare step", bare * 1e3, "ms")
    for name, share in added.items():
        show(name, share * 100, "%")
    show("ops / empty callback", added["ops"] / added["empty callback"], "x", most=1.3)
    show("ops / torch.profiler", added["ops"] / added["torch.profiler"], "x", most=0.65)
    show("modules / torch.profiler", added["modules"] / added["torch.profiler"], "x", most=0.2)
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
    added = added_shares(step, observers, rounds=50, steps=14)[1]
    # The warm-up step is the sampled one, so its share comes from a measurement of its own.
    full = added_shares(step, {"ops": recorder()}, rounds=10, steps=11)[1]["ops"]
    sampled = 0.99 * added["sampled"] + 0.01 * full
    show("--every 100", sampled * 100, "%")
    show("--every 100 / torch.profiler", sampled / added["torch"], "x", most=0.2)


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
    show("trace size an operator", size / operators, "bytes", most=12)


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


def models() -> None:
    """Added time on full-size models"""
    for make in (workloads.distilgpt2, workloads.resnet18):
        observers: dict[str, Observer] = {
            "nothing (the noise)": contextlib.nullcontext,
            "ops": recorder(),
            "torch.profiler": torch_profiler(),
        }
        bare, added = added_shares(make(), observers, rounds=7, steps=1)
        show(f"{make.__name__}: bare step", bare * 1e3, "ms")
        for name, share in added.items():
            show(f"{make.__name__}: {name}", share * 100, "%")


def main() -> int:
    parts = {
        "overhead": overhead,
        "windows": windows,
        "report": report,
        "scale": scaling,
        "models": models,
    }
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    print(f"torch {torch.__version__}, Python {platform.python_version()}, one thread")
    for name in sys.argv[1:] or parts:
        print(parts[name].__doc__)
        parts[name]()
    print(f"Missed: {', '.join(_missed)}" if _missed else "Every target holds.")
    return 1 if _missed else 0


if __name__ == "__main__":
    sys.exit(main())
