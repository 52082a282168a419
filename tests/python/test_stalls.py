"""The calls in which the CPU waits for a device, and how busy the device is."""

import opscope
import pytest
from traces import SHARED, launched, needs_shared, parse, picked, public, rows, span, write

pytestmark = pytest.mark.any_torch


def call(name, ts, dur, cat="cuda_runtime"):
    return span(name, ts, dur, cat, correlation=ts)


def work(name, launch_ts, ts, dur, cat="kernel"):
    return launched(name, launch_ts, ts, dur, cat=cat)[1]


def waits(events):
    found = rows(write([*launched("first", 1, 2, 1), *events]), "stalls")
    return picked(found, "call", "cause", "calls", "total_ns")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *[(it, "synchronization") for it in ("cudaEventSynchronize", "synchronizeStream")],
        *[(it, "copy") for it in ("cudaMemcpy", "cudaMemcpy2D", "hipMemcpyWithStream")],
        *[(it, "allocation") for it in ("cudaMalloc", "cudaFreeHost", "cudaHostAlloc", "cuMemMap")],
        *[(it, None) for it in ("cudaMallocAsync", "cudaFreeAsync", "cudaGraphAddMemcpyNode")],
        *[(it, None) for it in ("cudaStreamWaitEvent", "cudaEventQuery", "cudaMemsetAsync")],
    ],
)
def test_some_calls_block_by_their_nature(name, cause):
    assert waits([call(name, 10, 70)]) == ([(name, cause, 1, 70_000)] if cause else [])


def test_no_wait_counts_twice():
    events = [call("cudaMalloc", 10, 70), call("cuMemAlloc", 11, 60, "cuda_driver")]
    events += [call("cudaMemcpy", 100, 9), work("Memcpy (Pageable)", 100, 102, 5, "gpu_memcpy")]
    assert [it[0] for it in waits(events)] == ["cudaMalloc", "cudaMemcpy"]


@pytest.mark.parametrize(
    ("memories", "length", "blocks"),
    [
        ("Device -> Pageable", 70, True),
        ("Pageable -> Device", 20, True),
        ("Device -> Host", 70, True),
        ("Device -> Host", 5, False),
        ("Device -> Pinned", 5, False),
        ("Device -> Device", 45, False),
    ],
)
def test_an_asynchronous_copy_blocks_for_pageable_memory(memories, length, blocks):
    events = [call("cudaMemcpyAsync", 10, length), work(memories, 10, 40, 10, "gpu_memcpy")]
    assert waits(events) == [("cudaMemcpyAsync", "copy", 1, 1000 * length)] * blocks


@pytest.mark.parametrize(("length", "blocks"), [(1000, True), (1, False), (100_000, False)])
def test_a_slow_launch_waits_only_if_the_queue_moves_meanwhile(length, blocks):
    events = [it for n in range(3) for it in launched("k", 10 + n, 20 + n * length, length)]
    events += [call("cudaLaunchKernel", 100, 950), work("k", 100, 1100 + 3 * length, 5)]
    assert waits(events) == [("cudaLaunchKernel", "full queue", 1, 950_000)] * blocks


def test_slow_allocations_are_not_blamed_on_reading_values():
    path = write(
        [*launched("k", 1, 2, 1), call("cudaMalloc", 10, 900), *launched("k", 920, 930, 1)]
    )
    (finding,) = (row for row in rows(path, "summary") if row["kind"] == "sync_bound")
    assert "cudaMalloc" in finding["finding"] and "empty_cache" in str(finding)


def test_work_that_outlasts_the_only_step_counts():
    events = [span("ProfilerStep#0", 0, 100, "user_annotation")]
    events += [it for n in range(9) for it in launched("k", 89 + n, 100 + 100 * n, 100)]
    recording = opscope.load(write(events))
    # In the 10 microseconds for which the first was queued, the GPU may have had older work.
    assert recording.report("stalls").facts["busy_share"] == 900 / 990
    assert "gpu_bound" in [row["kind"] for row in recording.report().rows]


def waited_ns(name, cause):
    return sum(row["total_ns"] for row in rows(public(name), "stalls") if row["cause"] == cause)


@needs_shared
def test_the_waits_of_real_traces():
    def calls_ns(name, is_wanted):
        events = [it for it in parse(public(name))["traceEvents"] if it["ph"] == "X"]
        pageable = {it["args"]["correlation"] for it in events if "Pageable" in it["name"]}
        runtime = [it for it in events if it["cat"] == "cuda_runtime"]
        return 1000 * sum(
            it["dur"] for it in runtime if is_wanted(it, it["args"]["correlation"] in pageable)
        )

    assert waited_ns("hta_diff_test", "copy") == calls_ns("hta_diff_test", lambda _, it: it)
    assert waited_ns("hta_alexnet", "allocation") == calls_ns(
        "hta_alexnet", lambda it, _: it["name"] in ("cudaMalloc", "cudaFree", "cudaHostAlloc")
    )
    # Each of these calls comes with a thousand launches queued.
    slow_ns = calls_ns(
        "hta_ns_resolution", lambda it, _: it["dur"] > 50 and "Sync" not in it["name"]
    )
    assert 0.9 * float(slow_ns) < waited_ns("hta_ns_resolution", "full queue") <= slow_ns
    assert waited_ns("hta_alexnet", "full queue") == 0  # Its first launch loads kernels for 3 s.


@needs_shared
@pytest.mark.parametrize(
    "path", sorted((SHARED / "public").glob("*[!T].json*")), ids=lambda it: it.name
)
def test_views_agree_on_the_figures_that_they_share(path):
    recording = opscope.load(path)
    devices, kernels, stalls = (recording.report(it) for it in ("gpu", "kernels", "stalls"))
    events = sum(row["events"] for row in devices.rows)
    assert sum(row["calls"] for row in kernels.rows) == events
    if not events:
        assert "busy_share" not in stalls.facts
        return
    busy_ns = [row["busy_ns"] for row in devices.rows]
    assert sum(row["busy_ns"] for row in kernels.rows) == sum(busy_ns)
    steps = [row["step"] for row in recording.report("steps").rows]
    if len(steps) > 1 and steps[0] == 0:  # Which stalls leaves out.
        assert 0 < stalls.facts["busy_ns"] <= max(busy_ns)
    else:
        assert stalls.facts["busy_ns"] == max(busy_ns)
        assert stalls.facts["wall_ns"] >= max(row["span_ns"] for row in devices.rows)
        assert (
            stalls.facts["mean_work_ns"] == sum(row["total_ns"] for row in kernels.rows) // events
        )
    assert stalls.facts["busy_share"] == stalls.facts["busy_ns"] / stalls.facts["wall_ns"]
    bounds = {row["kind"]: row["share"] for row in recording.report().rows}
    for kind, share in [("gpu_bound", 0), ("launch_bound", 1), ("sync_bound", 1)]:
        if kind in bounds:
            assert abs(share - bounds[kind]) == pytest.approx(stalls.facts["busy_share"])
