"""Where a step goes, on the real clock. virtual_time/test_step_causes.py has why one was slow."""

import gc
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from support import Delay, Samples, Slow, alarms, causes, mlp, train
from torch import nn
from torch.utils.data import DataLoader

PARTS = ["data", "forward", "backward", "optimizer", "gc", "compile", "other"]


@pytest.mark.parametrize("level", ["modules", "ops", "shapes"])
def test_each_part_holds_its_planted_delay_and_the_parts_add_up(record, timed, level):
    delays = {part: Delay(0.02) for part in ("data", "forward", "backward", "optimizer", "other")}

    class SlowSGD(torch.optim.SGD):
        def step(self):
            delays["optimizer"]()

    model = Slow(delays["forward"], delays["backward"])
    optimizer = SlowSGD(model.parameters(), lr=0.1)
    loader = DataLoader(Samples(5, delays["data"]))
    with timed(*delays.values()) as timer, record(level=level) as run:
        for batch in loader:
            delays["other"]()
            model(batch).sum().backward()
            optimizer.step()
    rows = run.report("steps").rows
    assert [row["step"] for row in rows] == list(range(5))
    for row in rows:
        assert sum(row[f"{part}_ns"] for part in PARTS) == row["wall_ns"]
    for part, delay in delays.items():
        assert sum(row[f"{part}_ns"] for row in rows) == timer.holding(delay), part


def test_a_real_loop_raises_an_alarm_only_for_a_step_that_took_10_ms(record, level):
    """Its steps take a fraction of that, so none may be slow unless the machine stalled it."""
    model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 256))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.ones(32, 256)
    before_end, after_end = [], []  # Readings on either side of each step's end.
    queued_ns = run_queue_ns()
    gc.disable()  # A collection counts from 1 ms.
    try:
        with record(level=level, memory=True) as run:
            for _ in range(40):
                model(batch).sum().backward()
                before_end.append(time.perf_counter())
                optimizer.step()
                after_end.append(time.perf_counter())
    finally:
        gc.enable()
    stalled = {step for step in range(1, 40) if after_end[step] - before_end[step - 1] > 0.01}
    assert set(causes(run)) <= stalled
    is_true = {"slow_steps": bool(stalled), "contention": run_queue_ns() - queued_ns > 1e6}
    assert all(is_true.get(kind) for kind in alarms(run)), alarms(run)


def run_queue_ns():
    """How long this thread has waited for a core, by the scheduler's count."""
    return int(Path("/proc/thread-self/schedstat").read_text().split()[1])


@pytest.mark.parametrize("blocks", [False, True])
def test_a_wait_for_a_core_is_recorded_as_preempted(record, blocks):
    cpu_ns, queued_ns = [], []

    def compute():
        if blocks:
            time.sleep(0.001)
        cpu_start, queue_start = time.thread_time_ns(), run_queue_ns()
        while run_queue_ns() - queue_start < 30e6:
            pass
        queued_ns.append(run_queue_ns() - queue_start)
        cpu_ns.append(time.thread_time_ns() - cpu_start)

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    rival = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        with record() as run:
            train(Slow(compute), 4)
    finally:
        os.sched_setaffinity(0, cores)
        rival.kill()
        rival.wait()
    rows = run.report("steps").rows
    for step in (2, 3):  # The recorder counts from the end of a step.
        wall_ns, preempted_ns = rows[step]["wall_ns"], rows[step]["preempted_ns"]
        assert preempted_ns > 0.9 * queued_ns[step]
        assert preempted_ns < wall_ns - 0.5 * cpu_ns[step]


@pytest.mark.parametrize(("view", "flag"), [("calls", "--level shapes"), ("memory", "--memory")])
def test_a_view_without_data_names_the_flag(record, view, flag):
    with record() as run:
        train(mlp(), 2)
    table = run.report(view)
    assert table.rows == []
    assert flag in table.warnings[0]
