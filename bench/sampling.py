"""Measures the sampling of Python. docs/benchmarks.md has the method.

Usage: sampling.py [PART...], where the parts are overhead, size and py-spy.
"""

from __future__ import annotations

import collections
import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import opscope
import torch
import workloads
from overhead import recorder, step_seconds
from targets import run_parts, show


@contextlib.contextmanager
def _one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # The sampler's threads inherit it.
    yield
    os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def _idle_threads(count: int) -> Iterator[None]:
    done = threading.Event()
    threads = [threading.Thread(target=done.wait) for _ in range(count)]
    for thread in threads:
        thread.start()
    yield
    done.set()
    for thread in threads:
        thread.join()


def _samplers_cpu_seconds() -> float:
    tasks = Path("/proc/self/task").iterdir()
    own = [task for task in tasks if (task / "comm").read_text().startswith("opscope-")]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in own) / 1e9


def _show_added_time(name: str, step: workloads.Step, most: float) -> None:
    shuffler = random.Random(0)
    added, used = [], []
    for _ in range(100):
        seconds = {}
        for rate in shuffler.sample([0, None], 2):
            with recorder(python_rate=rate)():
                step_seconds(step, 40, 0)
                cpu_before = _samplers_cpu_seconds()
                seconds[rate] = step_seconds(step, 60, 0)
                if rate != 0:
                    used.append((_samplers_cpu_seconds() - cpu_before) / (60 * seconds[rate]))
        added.append(100 * (seconds[None] / seconds[0] - 1))
    first, middle, third = statistics.quantiles(added)
    show(f"{name}, added", middle, "points", most=most)
    show(f"{name}, standard error", 0.93 * (third - first) / len(added) ** 0.5, "points")
    show(f"{name}, the sampler's own CPU time", 100 * statistics.median(used), "%")


def overhead() -> None:
    """What the default rate adds to a recording of the reference workload"""
    step = workloads.reference()
    _show_added_time("every core", step, most=0.5)
    with _one_core():
        _show_added_time("one core", step, most=0.5)
        with _idle_threads(200):
            _show_added_time("one core, 200 idle threads", step, most=1.5)


def _sample_bytes(folder: str) -> int:
    """What a recording holds, other than the streams of its threads."""
    data = next(Path(folder).glob("*.opscope")).read_bytes()
    total, at = 0, 4096
    while at < len(data):
        size, stream, used = (
            int.from_bytes(data[at + offset : at + offset + 4], "little") for offset in (4, 16, 72)
        )
        total += used if stream in (0, 1 << 29) else 0
        at += size
    return total


def size() -> None:
    """Bytes of samples and of their stacks, in a minute of the reference workload"""
    step = workloads.reference()
    step()
    written = {}
    for rate, seconds in ((0, 1), (None, 60)):
        with tempfile.TemporaryDirectory() as folder:
            with opscope.profile(folder, "modules", python_rate=rate):
                end = time.perf_counter() + seconds
                while time.perf_counter() < end:
                    step()
            written[rate] = _sample_bytes(folder)
    show("a busy thread", (written[None] - written[0]) / 60 / 1024, "KiB/s", most=2)


def _py_spy_shares(stacks: Path) -> dict[tuple[str, str], float]:
    """By function and file, with what they call."""
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    total = 0
    lines = stacks.read_text().splitlines()
    main_thread = next(line.split(":")[0] for line in lines if ": MainThread" in line)
    for line in lines:
        stack, count = line.rsplit(" ", 1)
        if not stack.startswith(main_thread):  # It has no name until threading is imported.
            continue
        total += int(count)
        frames = (frame.removesuffix(")").partition(" (") for frame in stack.split(";")[1:])
        for key in {(name, Path(place.split(":")[0]).name) for name, _, place in frames}:
            counts[key] += int(count)
    return {key: count / total for key, count in counts.items()}


def _own_shares(trace: Path) -> dict[tuple[str, str], float]:
    shares: dict[tuple[str, str], float] = collections.defaultdict(float)
    callers: list[tuple[str, str]] = []
    for row in opscope.load(trace).report("python", libraries=True).rows:
        if (row["role"], row["thread"]) != ("main", "MainThread"):
            continue
        key = (row["function"], Path(row["source"].split(":")[0]).name)
        del callers[row["depth"] :]
        shares[key] += 0 if key in callers else row["share"]
        callers.append(key)
    return shares


def py_spy() -> None:
    """One run of a fine-tuning script, sampled by py-spy and by opscope"""
    programs = Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = ["--format", "raw", "--idle", "--threads", "--nonblocking", "-o", f"{folder}/spy"]
        script = [sys.executable, str(Path(__file__).with_name("fine_tuning.py"))]
        spy = [str(programs / "py-spy"), "record", *options, "--", *script]
        subprocess.run(
            [programs / "opscope", "run", "-o", folder / "trace", "--", *spy],
            cwd=folder,
            capture_output=True,
        )
        theirs, ours = _py_spy_shares(folder / "spy"), _own_shares(folder / "trace")
    large = [key for key in {*theirs, *ours} if max(theirs.get(key, 0), ours[key]) >= 0.05]
    differences = {key: 100 * abs(ours[key] - theirs.get(key, 0)) for key in large}
    show("functions with at least 5% of the time", len(large), "")
    show("median difference of their shares", statistics.median(differences.values()), "points")
    function, file = max(differences, key=differences.__getitem__)
    show(f"largest, of {function} in {file}", differences[function, file], "points", most=5)


if __name__ == "__main__":
    parts = {"overhead": overhead, "size": size, "py-spy": py_spy}
    sys.exit(run_parts(parts, __doc__, torch.__version__))
