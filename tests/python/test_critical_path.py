"""The chain that sets a step's length, in traces where it is known."""

import opscope
import pytest
from distributed_support import finished
from support import Delay, Slow, train
from traces import launched, needs_shared, picked, public, span, text_of, write

pytestmark = pytest.mark.any_torch

US = 1000
STEP = span("ProfilerStep#1", 0, 1000, "user_annotation")


def kinds_us(path):
    table = opscope.load(path).report("critical-path")
    return {row["kind"]: row["total_ns"] / US for row in table.tables["kinds"]}


def waits(ts, dur):
    return span("cudaDeviceSynchronize", ts, dur, "cuda_runtime")


def test_a_kernel_counts_only_if_the_cpu_waits_for_it():
    hidden, awaited = launched("a", 10, 20, 300), launched("b", 499, 505, 295)
    path = write([STEP, *hidden, *awaited, waits(510, 292)])
    assert kinds_us(path) == {"other": 698, "kernel": 295, "launch": 7}


def test_a_stream_that_waits_for_another_leads_into_it():
    first, short = launched("a", 9, 10, 500, stream=1), launched("b", 15, 20, 50, stream=2)
    after_first = launched("c", 30, 512, 400, stream=2)
    path = write([STEP, *first, *short, *after_first, waits(40, 872)])
    assert kinds_us(path) == {"kernel": 900, "other": 98, "launch": 2}


def test_a_gpu_that_is_behind_is_the_whole_path():
    assert kinds_us(write([STEP, *launched("a", 10, 100, 1500)])) == {"kernel": 1000}


def test_it_crosses_to_the_rank_that_came_last_whatever_its_clock_says():
    for rank, (work_us, ts) in enumerate([(100, 0), (600, 70_000)]):
        events = [
            span("ProfilerStep#1", ts, 1000 - rank, "user_annotation"),
            *launched("gemm", ts + 9, ts + 10, work_us),
            *launched("ncclKernel_AllReduce", ts + 20, ts + 10 + work_us, 800 - work_us),
            waits(ts + 30, 780),
        ]
        write(text_of(events, distributedInfo={"rank": rank}), f"job/{rank}.json")
    assert picked(opscope.load("job").report("critical-path").rows, "kind", "rank", "total_ns") == [
        ("kernel", 1, 600 * US),
        ("communication", 0, 200 * US),
        ("other", 0, 190 * US),
        ("other", 1, 10 * US),
    ]


def test_a_real_job_leads_to_the_late_ranks_module():
    first = finished("ddp", 2).report("critical-path", steps="2:6").rows[0]
    assert (first["rank"], first["kind"]) == (1, "backward") and first["total_ns"] > 60_000 * US


def test_one_thread_is_its_own_path(record):
    with record() as run:
        train(Slow(Delay(0.002), Delay(0.002)), 5)
    steps = run.report("steps").rows[1:5]
    found = kinds_us(run.path)
    for kind in ("forward", "backward", "optimizer", "other"):
        assert found[kind] == pytest.approx(sum(row[f"{kind}_ns"] for row in steps) / US)


@needs_shared
@pytest.mark.parametrize("name", ["hta_nccl", "hta_diff_test", "hta_ns_resolution", "tl_h100_bert"])
def test_the_path_is_as_long_as_the_steps(name):
    recording = opscope.load(public(name))
    wall_ns = sum(row["wall_ns"] for row in recording.report("steps").rows)
    assert sum(row["total_ns"] for row in recording.report("critical-path").rows) == wall_ns > 0
