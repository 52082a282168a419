"""Time, memory and size of each export of 10 million operators, beside a report on them.

Usage: export.py [TRACE]. Without a trace, it records the reference workload.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS = 4250
MOST_PAGE_BYTES = 10_000_000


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
            record = [sys.executable, Path(__file__).with_name("scale.py"), trace, str(STEPS)]
            subprocess.run(record, check=True, stdout=subprocess.DEVNULL)
        base, memory = measure("report", trace)
        print(f"{'report':<12}{base:6.1f} s{1:6.1f}x{memory:6.0f} MiB")
        sizes = {}
        for ending in (".html", ".pftrace", ".pftrace.gz", ".json.gz", ".folded", ".parquet"):
            target = Path(folder, f"export{ending}")
            seconds, memory = measure("export", trace, "-o", target)
            sizes[ending] = target.stat().st_size
            target.unlink()
            print(
                f"{ending:<12}{seconds:6.1f} s{seconds / base:6.1f}x{memory:6.0f} MiB"
                f"{sizes[ending] / 1e6:8.1f} MB",
                flush=True,
            )
    return 0 if sizes[".html"] < MOST_PAGE_BYTES else 1


if __name__ == "__main__":
    sys.exit(main())
