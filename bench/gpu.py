"""Added time on a launch-bound GPU step: `make bench-gpu`. It needs no package but torch.

CUPTI changes a process for good, so each measurement has a forked one: bare steps, then observed
ones, then bare ones again.
"""

from __future__ import annotations

import contextlib
import ctypes
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import opscope
import torch
from opscope import _adapter
from targets import show, verdict

Step = Callable[[], None]
OBSERVERS = ("floor", "opscope", "opscope, finalising", "torch.profiler")


def launch_bound_step() -> Step:
    """Of a transformer with GPT-2's sizes, on two short sequences. It waits for the GPU."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    layers = [torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True) for _ in range(12)]
    model, x = torch.nn.Sequential(*layers).cuda(), torch.randn(2, 128, 768, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> None:
        model(x).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()

    return step


def median_seconds(step: Step, count: int) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def build_floor(library: str) -> None:
    bench, cupti = Path(__file__).parent, _adapter.SOURCES / "adapters/cupti"
    sources = [bench / "empty_callback.cpp", bench / "discarding_cupti.cpp"]
    sources += [cupti / "library.cpp", cupti / "activities.cpp"]
    flags = [f"-I{_adapter.SOURCES}", *_adapter.compile_flags(), "-o", library]
    subprocess.run([*_adapter.find_compiler(), *sources, *flags], check=True)


def measure(name: str, make_step: Callable[[], Step], steps: int, floor: str) -> dict[str, float]:
    os.environ.pop("OPSCOPE_KEEP_CUPTI", None)
    os.environ["OPSCOPE_FINALIZE_CUPTI"] = "1" if name == "opscope, finalising" else "0"
    step = make_step()
    median_seconds(step, steps // 2)
    bare = median_seconds(step, steps)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as observers:
        if name == "floor":
            library = ctypes.CDLL(floor)
            library.add_empty_callback(True, False)
            library.start_discarding_cupti()
        elif name == "torch.profiler":
            observers.enter_context(torch.profiler.profile())
        else:
            observers.enter_context(opscope.profile(folder))
        observed = median_seconds(step, steps)
    after = median_seconds(step, steps)
    return {"bare": bare, "added": observed / bare - 1, "after": after / bare - 1}


def run(make_step: Callable[[], Step] = launch_bound_step, rounds: int = 5, steps: int = 40) -> int:
    """The calling process must not have started CUDA. Returns the exit code."""
    results: dict[str, list[dict[str, float]]] = {name: [] for name in OBSERVERS}
    with tempfile.TemporaryDirectory() as folder:
        build_floor(floor := f"{folder}/floor.so")
        shuffler = random.Random(0)
        for name in (it for _ in range(rounds) for it in shuffler.sample(OBSERVERS, 4)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
                results[name].append(child.submit(measure, name, make_step, steps, floor).result())

    def middle(name: str, key: str = "added") -> float:
        return statistics.median(result[key] for result in results[name])

    show("bare step", middle("floor", "bare") * 1e3, "ms")
    for name in results:
        show(name, middle(name) * 100, "%")
    show("opscope / floor", middle("opscope") / middle("floor"), "x", most=1.3)
    ratio = middle("opscope") / middle("torch.profiler")
    show("opscope / torch.profiler (the aim is 0.65)", ratio, "x", most=1)
    show("after stop", middle("opscope", "after") * 100, "%")
    show("after stop, finalising", middle("opscope, finalising", "after") * 100, "%", most=2)
    show("after torch.profiler's stop", middle("torch.profiler", "after") * 100, "%")
    return verdict()


if __name__ == "__main__":
    if torch.cuda.device_count() == 0:
        sys.exit("This benchmark needs a GPU.")
    exit_code = run()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    sys.exit(exit_code)
