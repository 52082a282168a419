"""The files that torch.profiler's schedule writes for one process are that process's windows."""

import random

import opscope
import pytest
import torch
from support import cli_json, mlp, train
from traces import launched, picked, rows, span, text_of, write

pytestmark = pytest.mark.any_torch


def write_window(name, steps, rank, pid=7):
    events = []
    for step in steps:
        start = 1000 * step
        events.append(span(f"ProfilerStep#{step}", start, 1000, "user_annotation", pid=pid))
        events.append(span("gloo:all_reduce", start + 500, 400 - 300 * rank, pid=pid, tid=8))
        events += launched("gemm", start + 10, start + 20, 100)
    write(text_of(events, distributedInfo={"rank": rank}), f"folder/{name}.json")


def test_a_real_schedule_is_one_process():
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU],
        schedule=torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=3),
        on_trace_ready=torch.profiler.tensorboard_trace_handler("folder"),
        profile_memory=True,
    ) as profiler:
        train(mlp(), 12, profiler.step)
    recording = opscope.load("folder")
    table = recording.report("steps")
    assert picked(table.rows, "step", "kind") == [(n, "train") for n in (2, 3, 6, 7, 10, 11)]
    assert (table.steps, table.facts["step_rule"]) == (6, "profiler")
    assert picked(rows("folder", "processes"), "steps", "windows") == [(6, 3)]
    assert "6 steps, 1 process in 3 windows" in str(table)
    assert len(recording.report("memory").tables["step_peaks"]) == 6
    assert recording.sql("SELECT DISTINCT process FROM events") == [{"process": 0}]
    assert not opscope.diff("folder", "folder").warnings


@pytest.mark.parametrize("seed", range(3))
def test_each_ranks_windows_are_joined_whatever_their_names(seed):
    windows = [(rank, steps) for rank in (0, 1) for steps in ((2, 3), (6, 7), (10, 11))]
    random.Random(seed).shuffle(windows)
    for number, (rank, steps) in enumerate(windows):
        write_window(number, steps, rank)
    opscope.load("folder").export("copy.json")
    for trace in ("folder", "copy.json"):
        report = cli_json(trace, "--view", "ranks")
        assert (report["steps"], report["wall_ns"], report["warnings"]) == (6, 6_000_000, [])
        assert picked(report["rows"], "rank", "steps", "wait_ns") == [(0, 6, 300_000), (1, 6, 0)]
        assert picked(rows(trace, "gpu"), "rank", "busy_ns", "span_ns") == [
            (rank, 600_000, 3 * 1_100_000) for rank in (0, 1)
        ]


def test_a_slow_step_is_found_among_short_windows():
    for first in (2, 6, 10):
        steps = [(first, 1000), (first + 1, 50_000 if first == 6 else 1000)]
        events = [
            span(
                f"ProfilerStep#{step}",
                100_000 * first + 1000 * (step - first),
                us,
                "user_annotation",
            )
            for step, us in steps
        ]
        write(events, f"folder/{first}.json")
    assert [row["step"] for row in rows("folder", "steps") if row["slow"]] == [7]
    assert picked(rows("folder", "summary"), "kind", "subject") == [("slow_steps", "7")]


def test_files_with_the_same_steps_or_another_pid_are_other_processes():
    write_window("a", (2, 3), 0)
    write_window("b", (3, 4), 0)
    write_window("c", (6, 7), 0, pid=9)
    assert picked(rows("folder", "processes"), "windows") == [(1,)] * 3
