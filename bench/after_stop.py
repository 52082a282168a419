"""What stays after a recording has stopped.

The probes are never removed, so the bare steps must come from another process. Two forks of one
warm process take turns on one core, and only one of them has ever recorded.
"""

from __future__ import annotations

import multiprocessing
import os
import statistics
import tempfile
from multiprocessing.connection import Connection

import opscope
import workloads
from overhead import step_seconds


def _serve(step: workloads.Step, records: bool, line: Connection) -> None:
    if records:
        with tempfile.TemporaryDirectory() as folder, opscope.profile(folder):
            step()
    while line.recv():
        line.send(step_seconds(step, 2, warm_up=1))


def _pair_ratios(step: workloads.Step, turns: int) -> list[float]:
    context, lines = multiprocessing.get_context("fork"), {}
    for records in (False, True):
        lines[records], theirs = context.Pipe()
        context.Process(target=_serve, args=(step, records, theirs)).start()
    ratios = []
    for turn in range(turns):
        seconds = {}
        for records in (False, True) if turn % 2 else (True, False):
            lines[records].send(True)
            seconds[records] = lines[records].recv()
        ratios.append(seconds[True] / seconds[False])
    for line in lines.values():
        line.send(False)
    return ratios


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    reference = workloads.reference()
    step_seconds(reference, 10, warm_up=1)
    # Several pairs, since two processes differ by the luck of their memory layout.
    print(statistics.median(ratio for _ in range(60) for ratio in _pair_ratios(reference, 10)) - 1)
