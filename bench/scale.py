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


def _record(folder: str, steps: int) -> dict[str, float]:
    import workloads

    step = workloads.reference()
    for _ in range(20):
        step()
    before = _reset_peak()
    with opscope.profile(folder):
        for _ in range(steps):
            step()
    return {"recording_bytes": _memory_bytes("VmHWM") - before}


def _report(folder: str) -> dict[str, float]:
    before = _reset_peak()
    seconds = min(timeit.repeat(lambda: opscope.load(folder).report("summary"), number=1, repeat=5))
    peak = _memory_bytes("VmHWM")
    operators = sum(row["calls"] for row in opscope.load(folder).report("ops").rows)
    return {"reporting_bytes": peak - before, "reporting_s": seconds, "operators": operators}


def measure(steps: int) -> dict[str, float]:
    """Records this many steps of the reference workload, then reports on them."""
    results: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        for arguments in ([folder, str(steps)], [folder]):
            results |= json.loads(subprocess.check_output([sys.executable, __file__, *arguments]))
    return results


if __name__ == "__main__":
    given = sys.argv[1:]
    print(json.dumps(_record(given[0], int(given[1])) if given[1:] else _report(given[0])))
