"""Time, memory and size of each export of 10 million operators, beside a report on them.

Usage: export.py [TRACE]. Without a trace, it records the reference workload.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from targets import show, verdict

STEPS = 4250


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds, and peak memory in MiB. That includes this process's, so it imports nothing big."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("opscope"), *arguments]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        trace = sys.argv[1] if sys.argv[1:] else f"{folder}/trace"
        if not sys.argv[1:]:
            job = json.dumps([trace, STEPS, False])
            record = [sys.executable, str(Path(__file__).with_name("scale.py")), job]
            subprocess.run(record, check=True, stdout=subprocess.DEVNULL)
        base, memory = measure("report", trace)
        show("report", base, "s")
        show("report: peak memory", memory, "MiB")
        for ending in (".html", ".pftrace", ".pftrace.gz", ".json.gz", ".folded", ".parquet"):
            target = Path(folder, f"export{ending}")
            seconds, memory = measure("export", trace, "-o", target)
            most_mb = 10 if ending == ".html" else None
            show(f"{ending} / report", seconds / base, "x")
            show(f"{ending}: peak memory", memory, "MiB")
            show(f"{ending}: size", target.stat().st_size / 1e6, "MB", most=most_mb)
            target.unlink()
    return verdict()


if __name__ == "__main__":
    sys.exit(main())
