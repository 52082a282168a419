"""Time and memory against the number of operators. Each measurement gets a process of its own."""

from __future__ import annotations

import itertools
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import opscope


def _memory_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) * 1024


def _reset_peak() -> int:
    """Returns the memory in use now."""
    Path("/proc/self/clear_refs").write_text("5")
    return _memory_bytes("VmRSS")


def _record(folder: str, steps: int, new_shapes: bool) -> dict[str, float]:
    import workloads

    step = workloads.ever_new_shapes() if new_shapes else workloads.reference()
    for _ in range(20):
        step()
    before = _reset_peak()
    with opscope.profile(folder, "shapes" if new_shapes else "ops"):
        for _ in range(steps):
            step()
    return {"recording_bytes": _memory_bytes("VmHWM") - before}


def _report(folder: str, view: str) -> dict[str, float]:
    before = _reset_peak()
    seconds = min(timeit.repeat(lambda: opscope.load(folder).report(view), number=1, repeat=5))
    peak = _memory_bytes("VmHWM")
    operators = sum(row["calls"] for row in opscope.load(folder).report("ops").rows)
    return {"reporting_bytes": peak - before, "reporting_s": seconds, "operators": operators}


def measure(steps: int, new_shapes: bool = False) -> dict[str, float]:
    """Records this many steps of a workload, then reports on them."""
    results: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        for job in ([folder, steps, new_shapes], [folder, "calls" if new_shapes else "summary"]):
            results |= json.loads(
                subprocess.check_output([sys.executable, __file__, json.dumps(job)])
            )
    return results


def reading_seconds(steps: int, rounds: int = 9) -> dict[str, float]:
    """The best time of each way to run `opscope report` on one recording, in turns."""
    first, second = sorted(os.sched_getaffinity(0))[:2]
    ten_steps = ["--steps", f"{steps // 2}:{steps // 2 + 10}"]
    ways: dict[str, list[tuple[str, list[str]]]] = {
        "one core": [(f"{first}", [])],
        "two cores": [(f"{first},{second}", [])],
        "ten steps": [(f"{first},{second}", ten_steps)],
        # What the machine's second core is worth, whatever the program does with it.
        "two reports": [(f"{first}", []), (f"{second}", [])],
    }
    best = dict.fromkeys(ways, math.inf)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_output([sys.executable, __file__, json.dumps([folder, steps, False])])
        report = [str(Path(sys.executable).with_name("opscope")), "report", folder]
        for _, (way, runs) in itertools.product(range(rounds), ways.items()):
            start = time.perf_counter()
            programs = [
                subprocess.Popen(
                    ["taskset", "-c", cores, *report, *more], stdout=subprocess.DEVNULL
                )
                for cores, more in runs
            ]
            if any([program.wait() for program in programs]):  # noqa: C419
                raise RuntimeError("opscope report failed")
            best[way] = min(best[way], time.perf_counter() - start)
    return best


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    print(json.dumps(_record(*given) if len(given) == 3 else _report(*given)))
