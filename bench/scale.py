"""Time and memory against the number of operators. Each measurement gets a process of its own."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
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


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    print(json.dumps(_record(*given) if len(given) == 3 else _report(*given)))
