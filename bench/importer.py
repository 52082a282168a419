"""Measures the importer against its targets, each beside its peer. See docs/benchmarks.md.

Usage: importer.py [PART...] [TRACE], where the parts are speed, scale, huge and ranks. The part
speed reads TRACE, an uncompressed JSON file, in place of the one that it generates.
"""

from __future__ import annotations

import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import kineto_trace
from targets import show, verdict

MB = 10**6
MIB = 1 << 20
OPSCOPE = Path(sys.executable).with_name("opscope")
CORES = sorted(os.sched_getaffinity(0))

# Each peer prints its own seconds, which leave out Python's start, imports and exit.
JSON_LOAD = """
import json, os, sys, time
start = time.perf_counter()
with open(sys.argv[1]) as file:
    trace = json.load(file)
print(time.perf_counter() - start, flush=True)
os._exit(0)
"""
HTA = """
import os, sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
analysis = TraceAnalysis(trace_dir=os.path.dirname(sys.argv[1]))
analysis.get_temporal_breakdown(visualize=False)
for events in analysis.t.traces.values():
    events[events.stream == -1].groupby("name").dur.agg(["count", "sum", "min", "max"])
print(time.perf_counter() - start, flush=True)
os._exit(0)
"""
# A child's peak starts at its parent's, so a small program stands between.
PEAK = """
import os, sys
print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)
"""


def pinned(one_core: bool) -> list[str]:
    return ["taskset", "-c", str(CORES[0])] if one_core else []


def report(trace: Path, view: str) -> list[str | Path]:
    return [OPSCOPE, "report", trace, "--view", view, "--format", "json"]


def read(trace: Path, view: str, one_core: bool = False) -> tuple[float, list[dict[str, Any]]]:
    """The seconds from the program's start to its exit, and the rows."""
    start = time.perf_counter()
    printed = subprocess.check_output([*pinned(one_core), *report(trace, view)])
    return time.perf_counter() - start, json.loads(printed)["rows"]


def both_tables(trace: Path, one_core: bool = False) -> float:
    return sum(read(trace, view, one_core)[0] for view in ("gpu", "ops"))


def peak_mib(trace: Path, view: str) -> float:
    return peer(sys.executable, "-S", "-c", PEAK, *report(trace, view)) / 1024


def peer(*command: str | Path) -> float:
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1])


def medians(rounds: int, **tasks: Callable[[], float]) -> dict[str, float]:
    """Takes turns, so that a busy moment hits all alike."""
    times = [{name: task() for name, task in tasks.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in tasks}


def generated(folder: Path, size: int) -> Path:
    trace = folder / str(size) / "trace.json"
    trace.parent.mkdir()
    kineto_trace.write(trace, size)
    return trace


def show_peak(trace: Path) -> None:
    size = trace.stat().st_size
    peak = max(peak_mib(trace, view) for view in ("gpu", "ops"))
    show(f"peak memory at {size // MB} MB", peak, "MiB", most=64 + size // 4 // MIB)


def speed(folder: Path, given: Path | None) -> None:
    """From a file to the gpu and ops tables, by two commands that each read it"""
    trace = Path(shutil.copy(given, folder)) if given else generated(folder, 100 * MB)
    simdjson = folder / "simdjson_peer"
    source = Path(__file__).with_name("simdjson_peer.cpp")
    subprocess.run(["c++", "-O2", source, "-o", simdjson, "-lsimdjson"], check=True)
    hta = peer(sys.executable, "-c", HTA, trace)
    text = trace.read_bytes()
    packed, damaged = folder / "packed.gz", folder / "damaged"
    packed.write_bytes(gzip.compress(text, 6))
    damaged.write_bytes(text.replace(b'"name": "aten::sum"', b'"name": "aten::"sum"'))
    seconds = medians(
        5,
        ours=lambda: both_tables(trace),
        json=lambda: peer(sys.executable, "-c", JSON_LOAD, trace),
        alone=lambda: both_tables(trace, one_core=True),
        simdjson=lambda: peer(*pinned(True), simdjson, trace),
        packed=lambda: both_tables(packed),
        damaged=lambda: both_tables(damaged),
    )
    for name, value in {
        "opscope": seconds["ours"],
        "opscope, one core": seconds["alone"],
        "opscope, gzipped": seconds["packed"],
        "opscope, a stray quote in every aten::sum": seconds["damaged"],
        "HolisticTraceAnalysis": hta,
        "json.load": seconds["json"],
        "simdjson, parsing once": seconds["simdjson"],
    }.items():
        show(name, value * 1e3, "ms")
    show("HolisticTraceAnalysis / opscope", hta / seconds["ours"], "x", least=30)
    show("json.load / opscope", seconds["json"] / seconds["ours"], "x", least=10)
    show("opscope / simdjson, one core each", seconds["alone"] / seconds["simdjson"], "x", most=3)
    show_peak(trace)


def scale(folder: Path, _: Path | None) -> None:
    """Ten times the input"""
    small = generated(folder, 100 * MB)
    large = generated(folder, 10 * small.stat().st_size)
    os.sync()
    seconds = medians(5, small=lambda: both_tables(small), large=lambda: both_tables(large))
    show("time for ten times the input", seconds["large"] / seconds["small"], "x", most=11)
    show_peak(large)


def huge(folder: Path, _: Path | None) -> None:
    """A trace of 5 GB"""
    trace = folder / "trace.json"
    kernels = kineto_trace.write(trace, 5000 * MB)
    seconds, rows = read(trace, "gpu")
    show("the gpu table", seconds, "s")
    show("kernels missing from it", abs(kernels - rows[0]["events"]), "", most=0)
    show_peak(trace)


def ranks(folder: Path, _: Path | None) -> None:
    """The ranks view of 64 files of 25 MB"""
    for rank in range(64):
        kineto_trace.write(folder / f"rank{rank}.json", 25 * MB, rank)
    seconds, rows = read(folder, "ranks")
    one, every = peak_mib(folder / "rank0.json", "ranks"), peak_mib(folder, "ranks")
    in_flight = min(os.cpu_count() or 1, 8)
    show("time", seconds, "s")
    show("ranks missing", 64 - len(rows), "", most=0)
    show("peak memory", every, "MiB")
    show(
        f"that / one file's, with {in_flight} in flight",
        every / one,
        "x",
        most=in_flight + 1,
    )


def main() -> int:
    parts = {"speed": speed, "scale": scale, "huge": huge, "ranks": ranks}
    files = [Path(word) for word in sys.argv[1:] if word not in parts]
    if len(files) > 1 or not all(file.is_file() for file in files):
        sys.exit(__doc__)
    print(f"Python {sys.version.split()[0]}, {len(CORES)} cores")
    for name in [word for word in sys.argv[1:] if word in parts] or parts:
        print(parts[name].__doc__)
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), files[0] if files else None)
    return verdict()


if __name__ == "__main__":
    sys.exit(main())
