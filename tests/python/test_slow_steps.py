"""Where a step goes, and why one was slow. Each cause is planted in a real loop."""

import gc
import os
import subprocess
import sys
import time

import pytest
import torch
from support import Delay, Slow, mlp, train
from torch import nn
from torch.utils.data import DataLoader, Dataset

pytestmark = pytest.mark.wall_clock

PARTS = ["data", "forward", "backward", "optimizer", "gc", "compile", "other"]


class Samples(Dataset):
    def __init__(self, count, seconds):
        self.count, self.seconds = count, seconds

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(self.seconds(index))
        return torch.ones(4)


def train_on(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in batches:
        model(batch).sum().backward()
        optimizer.step()


def on_call(number, action):
    calls = iter(range(10**6))
    return lambda *_: action() if next(calls) == number else None


def causes(run):
    return {row["step"]: row["cause"] for row in run.report("steps").rows if row["slow"]}


def alarms(run):
    return {row["kind"]: row for row in run.report().rows if row["alarm"]}


@pytest.mark.parametrize("level", ["modules", "ops", "shapes"])
def test_each_part_holds_its_planted_delay_and_the_parts_add_up(record, level):
    delays = {part: Delay(0.02) for part in ("data", "forward", "backward", "optimizer", "other")}

    class SlowSGD(torch.optim.SGD):
        def step(self):
            delays["optimizer"]()

    model = Slow(delays["forward"], delays["backward"])
    optimizer = SlowSGD(model.parameters(), lr=0.1)
    loader = DataLoader(Samples(5, lambda _: delays["data"]() or 0))
    with record(level=level) as run:
        for batch in loader:
            delays["other"]()
            model(batch).sum().backward()
            optimizer.step()
    rows = run.report("steps").rows
    assert [row["step"] for row in rows] == list(range(5))
    for row in rows:
        assert sum(row[f"{part}_ns"] for part in PARTS) == row["wall_ns"]
    for part, delay in delays.items():
        assert delay.ns * 0.99 <= sum(row[f"{part}_ns"] for row in rows) < delay.ns * 1.5, part


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_module_that_grew_is_named(record, level, direction):
    culprit = Slow(**{direction: on_call(37, Delay(0.15))})
    with record(level=level) as run:
        train(nn.Sequential(mlp(), nn.Sequential(Slow(), culprit)), 60)
    assert causes(run)[37] == "1.1"
    assert "Step 37" in alarms(run)["slow_steps"]["finding"]
    assert "1.1" in str(run.report("steps"))


def test_a_collection_is_named_and_not_charged_to_its_module(record, level):
    objects = [[i] for i in range(1_000_000)]
    with record(level=level) as run:
        train(nn.Sequential(Slow(on_call(7, gc.collect))), 20)
    assert causes(run)[7] == "gc"
    assert "gc" in alarms(run)
    collection_ns = run.report("steps").rows[7]["gc_ns"]
    assert run.report("modules", steps="7:8").rows[0]["forward_ns"] < collection_ns / 2
    del objects


def test_a_slow_sample_is_named(record, level):
    with record(level=level) as run:
        train_on(mlp(), DataLoader(Samples(20, lambda index: 0.1 * (index == 11))))
    assert causes(run)[11] == "data"


def test_a_larger_input_is_named_among_lengths_that_always_vary(record, level):
    lengths = [2 + i for i in range(20)]
    lengths[13] = 40_000
    model = nn.Sequential(nn.Linear(4, 256), nn.Linear(256, 256))
    batches = [torch.ones(length, 4) for length in lengths]
    with record(level=level) as run:
        train_on(model, batches)
    assert causes(run)[13] == "shape"
    assert run.report("steps").rows[13]["inputs"] == "float32[40000, 4]"


def test_varying_lengths_do_not_hide_a_module(record):
    model = nn.Sequential(mlp(), Slow(on_call(5, Delay(0.1))))
    with record() as run:
        train_on(model, [torch.ones(2 + i, 4) for i in range(20)])
    assert causes(run)[5] == "1"


def test_warm_up_is_set_apart(record):
    with record() as run:
        train(Slow(on_call(0, Delay(0.2))), 10)
    table = run.report("steps")
    assert [(row["warmup"], row["slow"]) for row in table.rows[:1]] == [(True, False)]
    assert table.facts["max_ns"] < 0.2e9 <= table.facts["warmup_ns"]


def test_a_long_run_finds_its_outliers_and_prints_briefly(record):
    with record(level="modules") as run:
        train(Slow(on_call(1234, Delay(0.1))), 2000)
    table = run.report("steps")
    assert len(table.rows) == 2000
    assert causes(run)[1234] == "Slow"
    assert len(str(table).splitlines()) < 40


def test_a_healthy_loop_raises_no_alarm(record, level):
    model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 256))
    batches = [torch.ones(128, 256)] * 40
    train_on(model, batches[:2])
    with record(level=level, memory=True) as run:
        train_on(model, batches)
    assert causes(run) == {}
    assert alarms(run) == {}


@pytest.mark.parametrize("blocks", [False, True])
def test_a_step_that_the_machine_held_up_is_not_the_programs_fault(record, blocks):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    hog = "import time\nprint(flush=True)\ninput()\nwhile time.process_time() < 0.3: pass"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    hogs = [subprocess.Popen([sys.executable, "-c", hog], **pipes) for _ in range(4)]

    def wake_hogs():
        for process in hogs:
            process.stdin.write(b"\n")

    def compute(*_):
        if blocks:
            time.sleep(0.001)
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass

    try:
        for process in hogs:
            process.stdout.readline()
        model = Slow(compute)
        model.register_forward_pre_hook(on_call(16, wake_hogs))
        with record() as run:
            train(model, 20)
    finally:
        os.sched_setaffinity(0, cores)
        for process in hogs:
            process.kill()
            process.communicate()
    assert causes(run) == {}
    assert run.report("steps").rows[17]["preempted_ns"] > 0.02e9


@pytest.mark.parametrize("workers", [0, 2])
def test_an_input_bound_loop_says_how_busy_its_workers_were(record, workers):
    with record() as run:
        train_on(mlp(), DataLoader(Samples(30, lambda _: 0.02), num_workers=workers))
    facts = run.report("steps").facts
    assert facts["data_share"] > 0.5
    assert facts["workers"] == workers
    assert facts["worker_busy_share"] > 0.5 if workers else facts["worker_busy_share"] is None
    assert "num_workers" in alarms(run)["data"]["advice"]


def test_workers_that_keep_up_raise_no_alarm(record):
    with record() as run:
        train_on(Slow(Delay(0.04)), DataLoader(Samples(20, lambda _: 0.005), num_workers=2))
    assert "data" not in alarms(run)
    assert run.report("steps").facts["worker_busy_share"] < 0.4


def test_the_summary_has_at_most_five_findings_by_the_time_at_stake(record):
    kept = []
    model = nn.Sequential(
        Slow(on_call(5, Delay(0.1))), Slow(lambda: kept.append(torch.ones(99999)))
    )
    with record(memory=True) as run:
        train_on(model, DataLoader(Samples(20, lambda _: 0.02)))
    rows = run.report().rows
    assert len(rows) <= 5
    assert [row["share"] for row in rows] == sorted((row["share"] for row in rows), reverse=True)
    assert {"data", "slow_steps", "leak"} <= set(alarms(run))
    assert all(row["advice"] for row in rows)


@pytest.mark.parametrize(("view", "flag"), [("calls", "--level shapes"), ("memory", "--memory")])
def test_a_view_without_data_names_the_flag(record, view, flag):
    with record() as run:
        train(mlp(), 2)
    table = run.report(view)
    assert table.rows == []
    assert flag in table.warnings[0]
