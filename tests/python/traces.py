"""Small Kineto traces written by hand, and the real ones that lie beside the repository."""

import gzip
import json
from decimal import Decimal
from pathlib import Path

import opscope
import pytest
from support import REPOSITORY

SHARED = REPOSITORY.parent / "shared" / "traces"
needs_shared = pytest.mark.skipif(
    not (SHARED / "public").is_dir(), reason=f"the real traces are not in {SHARED}"
)


def public(name):
    return SHARED / "public" / f"{name}.json.gz"


def parse(path):
    """By Python's own parser, with exact times."""
    data = Path(path).read_bytes()
    return json.loads(gzip.decompress(data) if data[0] == 0x1F else data, parse_float=Decimal)


def span(name, ts, dur, cat="cpu_op", tid=7, pid=7, **args):
    event = {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur}
    return {**event, "args": args}


def launched(name, launch_ts, ts, dur, stream=1, cat="kernel"):
    """Work on device 0, and the call of 1 microsecond that launched it."""
    ids = {"correlation": launch_ts}
    return [
        span("cudaLaunchKernel", launch_ts, 1, "cuda_runtime", **ids),
        span(name, ts, dur, cat, stream, 0, device=0, stream=stream, **ids),
    ]


def text_of(events, **members):
    lines = ",\n".join(json.dumps(event, ensure_ascii=False) for event in events)
    return json.dumps({**members, "traceEvents": ["@"]}).replace('"@"', f"\n{lines}\n")


def write(content, name="trace.json"):
    content = text_of(content) if isinstance(content, list) else content
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def rows(paths, view, **query):
    paths = paths if isinstance(paths, list) else [paths]
    return opscope.load(*paths).report(view, **query).rows


def picked(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]
