"""Writes a trace of any size with the layout and the mix of events of a real GPU training run."""

from __future__ import annotations

import functools
import random
from pathlib import Path

# Each step is one second's worth of the same events. These stand for its numbers.
_SECOND, _SERIAL, _STEP = "@@@@@@@", "$$$$$", "%%%%%"
_CALLS = 4000
_PID, _AUTOGRAD = 783658, 785244
_OPERATORS = ("mm", "addmm", "bmm", "mul", "add_", "clone", "sum", "gelu", "copy_", "_softmax")
_KERNEL = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::{0}Functor<float>, "
    "at::detail::Array<char*, 3> >(int, at::native::{0}Functor<float>, "
    "at::detail::Array<char*, 3>)"
)


def _us(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03}"


def _ts(ns: int) -> str:
    return f"{_SECOND}{ns // 1000:06}.{ns % 1000:03}"


def _span(cat: str, name: str, pid: int, tid: int, start: int, ns: int, args: str) -> str:
    return (
        f'  {{\n    "ph": "X", "cat": "{cat}", "name": "{name}", "pid": {pid}, "tid": {tid},\n'
        f'    "ts": {_ts(start)}, "dur": {_us(ns)},\n    "args": {{\n      {args}\n    }}\n  }},\n'
    )


def _flow(phase: str, serial: str, pid: int, tid: int, time: int) -> str:
    binding = ', "bp": "e"' if phase == "f" else ""
    return (
        f'  {{\n    "ph": "{phase}", "id": {serial}, "pid": {pid}, "tid": {tid}, '
        f'"ts": {_ts(time)},\n    "cat": "ac2g", "name": "ac2g"{binding}\n  }},\n'
    )


def _launch(index: int, tid: int, now: int, name: str, ns: int) -> str:
    serial = f"{_SERIAL}{index:04}"
    communicates = index % 40 == 39
    kernel = "ncclKernel_AllReduce_RING_LL_Sum_float" if communicates else _KERNEL.format(name)
    stream = 14 if communicates else 7
    ids = f'"External id": {serial},\n      '
    runtime = f'{ids}"cbid": 211, "correlation": {serial}'
    work = (
        f'{ids}"queued": 0, "device": 0, "context": 1,\n      "stream": {stream}, '
        f'"correlation": {serial},\n      "registers per thread": 32,\n      "shared memory": 0,\n'
        '      "blocks per SM": 4.272727,\n      "warps per SM": 17.09091,\n'
        '      "grid": [564, 1, 1],\n      "block": [128, 1, 1],\n'
        '      "est. achieved occupancy %": 27'
    )
    return (
        _span("kernel", kernel, 0, stream, now + 30_000, ns * (9 if communicates else 1), work)
        + _flow("f", serial, 0, stream, now + 30_000)
        + _span("cuda_runtime", "cudaLaunchKernel", _PID, tid, now + 20_000, 7_512, runtime)
        + _flow("s", serial, _PID, tid, now + 20_000)
    )


@functools.cache
def _step() -> tuple[bytes, bytes]:
    """One step's events on the CPU, and those that CUPTI adds."""
    chance = random.Random(0)
    cpu = [_span("user_annotation", f"ProfilerStep#{_STEP}", _PID, _PID, 0, 999_000_000, '"a": 1')]
    gpu = []
    for index in range(_CALLS):
        backward = index >= _CALLS // 2
        tid, now = _AUTOGRAD if backward else _PID, 50_000 + index * 240_000 + chance.randrange(999)
        name, width = chance.choice(_OPERATORS), chance.choice((256, 512, 1024, 4096))
        ids = f'"External id": {_SERIAL}{index:04},"Record function id": 0, "Ev Idx": {index}'
        number = min(index, _CALLS - 1 - index)
        sequence = f', "Sequence number": {_SERIAL}{number:04}, "Fwd thread id": {int(backward)}'
        shapes = (
            ', "Concrete Inputs": ["", "", "1"], "Input type": ["float", "float", "Scalar"], '
            f'"Input Strides": [[{width}, 1], [1], []], '
            f'"Input Dims": [[32, {width}], [{width}], []]'
        )
        node = f"{name.title()}Backward0"
        outer = [f"autograd::engine::evaluate_function: {node}", node] if backward else []
        for depth, call in enumerate([*outer, f"aten::{name}", "aten::empty"]):
            args = ids + (sequence if depth < 1 + backward else "") + shapes * (depth == len(outer))
            ns = 1_500 if call == "aten::empty" else 90_000 - depth * 9_000 + chance.randrange(999)
            cpu.append(_span("cpu_op", call, _PID, tid, now + depth * 2_000, ns, args))
        gpu.append(_launch(index, tid, now, name, chance.randrange(2_000, 200_000)))
    return "".join(cpu).encode(), "".join(gpu).encode()


def write(path: Path, size: int, rank: int = 0) -> int:
    """Writes as many whole steps as come nearest to `size` bytes, and counts their kernels."""
    parts = _step()
    steps = max(1, round(size / sum(map(len, parts))))
    with path.open("wb") as file:
        file.write(b'{\n  "schemaVersion": 1,\n  "distributedInfo": {"rank": %d},\n' % rank)
        file.write(b'  "traceEvents": [\n')
        for part in parts:
            for step in range(steps):
                file.write(
                    part.replace(_SECOND.encode(), b"%d" % (4_458_676 + step))
                    .replace(_SERIAL.encode(), b"%d" % (10_000 + step))
                    .replace(_STEP.encode(), b"%d" % step)
                )
        file.write(b'  {"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", ')
        file.write(b'"ts": 0}\n  ],\n  "baseTimeNanoseconds": 1711964646000000000\n}\n')
    return steps * _CALLS
