"""Added time on a launch-bound GPU step: `make bench-gpu`.

CUPTI changes a process for good, so each measurement has its own: bare steps, then observed ones.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import overhead
import torch
import workloads
from opscope import _adapter
from targets import show, verdict

ROUNDS = 5
STEPS = 60


def median_seconds(step: workloads.Step) -> float:
    times = []
    for _ in range(STEPS):
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def build_floor(library: str) -> None:
    bench = Path(__file__).parent
    sources = [bench / "empty_callback.cpp", bench / "discarding_cupti.cpp"]
    for folder in ("trace", "record", "adapters/cupti"):
        sources += (_adapter.SOURCES / folder).glob("*.cpp")
    includes = [word for source in sources[1:] for word in ("-include", str(source))]
    flags = [f"-I{_adapter.SOURCES}", *_adapter.compile_flags(), "-o", library]
    subprocess.run([*_adapter.find_compiler(), *includes, str(sources[0]), *flags], check=True)


def measure(name: str, floor_library: str) -> dict[str, float]:
    step = workloads.launch_bound()
    median_seconds(step)
    bare = median_seconds(step)
    with contextlib.ExitStack() as observers:
        if name == "floor":
            floor = ctypes.CDLL(floor_library)
            floor.add_empty_callback(True)
            floor.start_discarding_cupti()
        elif name == "opscope":
            observers.enter_context(overhead.recorder()())
        else:
            observers.enter_context(torch.profiler.profile())
        observed = median_seconds(step)
    return {"bare": bare, "added": observed / bare - 1, "after": median_seconds(step) / bare - 1}


def main() -> int:
    if sys.argv[1:]:
        print(json.dumps(measure(*sys.argv[1:])))
        return 0
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    results: dict[str, list[dict[str, float]]] = {"floor": [], "opscope": [], "torch.profiler": []}
    with tempfile.TemporaryDirectory() as folder:
        build_floor(library := f"{folder}/floor.so")
        shuffler = random.Random(0)
        for name in (it for _ in range(ROUNDS) for it in shuffler.sample(list(results), 3)):
            printed = subprocess.check_output([sys.executable, __file__, name, library])
            results[name].append(json.loads(printed.splitlines()[-1]))

    def middle(name: str, key: str = "added") -> float:
        return statistics.median(result[key] for result in results[name])

    show("bare step", middle("floor", "bare") * 1e3, "ms")
    for name in results:
        show(name, middle(name) * 100, "%")
    show("opscope / floor", middle("opscope") / middle("floor"), "x", most=1.3)
    show(
        "opscope / torch.profiler (the aim is 0.65)",
        middle("opscope") / middle("torch.profiler"),
        "x",
        most=1,
    )
    show("after stop", middle("opscope", "after") * 100, "%", most=2)
    return verdict()


if __name__ == "__main__":
    sys.exit(main())
