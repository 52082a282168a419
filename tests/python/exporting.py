"""What the tests of exports, SQL, Ray and the HTML report share."""

import functools
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import REPOSITORY

AWKWARD = '</script><img src=x onerror="window.ran=1"><!-- \'; a;b\n\\ \x1b[31m 🔥'
STEP_US = 1000
START_US = 1_700_000_000_000_000


def public_trace(name):
    path = REPOSITORY.parent / "shared/traces/public" / name
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def gpu_job_events(steps=3, slower_us=0):
    """Each step has two calls that start together, and a launch whose kernel outlasts them."""
    events = []

    def add(category, name, start, duration, pid=7, tid=7, **args):
        events.append(
            {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
            | {"ts": start, "dur": duration, "args": args}
        )

    for step in range(steps):
        at, link = START_US + step * (STEP_US + slower_us), step + 1
        add("user_annotation", f"ProfilerStep#{step}", at, STEP_US + slower_us)
        add("cpu_op", "aten::linear", at + 100, 300 + slower_us)
        add("cpu_op", "aten::addmm", at + 100, 200 + slower_us)
        add("cuda_runtime", "cudaLaunchKernel", at + 150, 20, correlation=link)
        add("kernel", "gemm", at + 200, 500, pid=0, tid=9, device=0, stream=9, correlation=link)
    return events


def gpu_job(path="job.json", rank=None, **options):
    trace = {"schemaVersion": 1, "traceEvents": gpu_job_events(**options)}
    if rank is not None:
        trace["distributedInfo"] = {"rank": rank}
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(trace))
    return Path(path)


@functools.cache
def loopback_only():
    """A prefix that leaves a command no network but its own loopback, where the system allows."""
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    prefix.append("sh")
    works = shutil.which("unshare") and not subprocess.run([*prefix, "true"]).returncode
    return prefix if works else []
