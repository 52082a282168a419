"""With the real scheduler, diff tells a job's waits for its own threads from those for others."""

import os
import statistics
import subprocess
import threading
import time

import opscope
import pytest
import torch
from support import Slow, train


@pytest.fixture
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


def test_only_waits_for_other_programs_are_left_out(record, one_core):
    def multiply():
        while not done.is_set():
            matrix @ matrix

    def work():
        end = time.monotonic() + 0.05
        while time.monotonic() < end:
            matrix @ matrix

    def recorded(threads=0):
        """With the share of the core that the process got."""
        started = [threading.Thread(target=multiply) for _ in range(threads)]
        with record(level="modules") as run:
            for thread in started:
                thread.start()
            start, start_cpu = time.monotonic(), time.process_time()
            # diff uses all of so few steps. They last long enough for the scheduler's figures.
            train(model, 30)
            share = (time.process_time() - start_cpu) / (time.monotonic() - start)
            done.set()
        for thread in started:
            thread.join()
        done.clear()
        return run.path, share

    done, matrix = threading.Event(), torch.ones(800, 800)
    model = Slow(work)
    crowded, share = recorded(threads=2)
    if share < 0.9:
        pytest.skip("Other processes used the core too.")
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as neighbour:
        try:
            shared, _ = recorded()
        finally:
            neighbour.kill()

    for trace, statistic, expected in (
        (crowded, "median", lambda steps: statistics.median_low(it["wall_ns"] for it in steps)),
        (
            shared,
            "mean",
            lambda steps: statistics.mean(it["wall_ns"] - it["preempted_ns"] for it in steps),
        ),
    ):
        facts = opscope.diff(trace, trace, raw=True).facts
        steps = opscope.load(trace).report("steps").rows[1:30]
        assert facts["statistic"] == statistic
        assert facts["after_step_ns"] == pytest.approx(expected(steps), rel=0.01)
    assert "After: the job ran more threads" in str(opscope.diff(shared, crowded))
