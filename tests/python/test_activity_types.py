"""What each type of event in a torch.profiler trace means, on any accelerator."""

import json

import opscope
import pytest
from traces import launched, picked, rows, span, write

pytestmark = pytest.mark.any_torch

BASE = [span("aten::mm", 0, 100), *launched("gemm", 10, 20, 30)]


def lane(pid, name):
    return {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": name}}


def read(events):
    recording = opscope.load(write([*BASE, *events]))
    ops, (device,) = recording.report("ops"), recording.report("gpu").rows
    return sorted(row["name"] for row in ops.rows), device["busy_ns"], ops.lost, ops.warnings


@pytest.mark.parametrize(
    "cat",
    [
        "cuda_sync",
        "xpu_sync",
        "cuda_event",
        "graph_event_node",
        "graph_host_node",
        "gpu_user_annotation",
        "collective_comm",
        "mtia_insight",
        "mtia_counters",
        "hardware_counters",
        "cuda_profiler_range",
        "xpu_scope_profiler",
        "overhead",
        "external_correlation",
        "cpu_instant_event",
        "Trace",
    ],
)
def test_marks_and_counters_are_neither_calls_nor_work(cat):
    assert read([span("x", 60, 500, cat, pid=0)]) == (["aten::mm"], 30_000, {}, [])


@pytest.mark.parametrize(
    "cat",
    [
        "cuda_driver",
        "xpu_runtime",
        "xpu_driver",
        "mtia_runtime",
        "glow_runtime",
        "hpu_op",
        "privateuse1_runtime",
        "privateuse1_driver",
    ],
)
def test_every_runtime_launches_work(cat):
    events = [
        span("go", 50, 1, cat, correlation=5),
        span("k", 60, 5, "kernel", 1, 0, correlation=5),
    ]
    assert ("k", "aten::mm") in picked(rows(write(BASE + events), "kernels"), "name", "operator")


def test_mtia_waits_and_records_are_no_work():
    events = [
        span(name, 100 * number, 10, "mtia_ccp_events", 1, 0, size=8)
        for number, name in enumerate(["event_wait", "event_record", "pe_exe", "dma_request"], 1)
    ]
    events.append(span("synchronizeStream", 500, 40, "mtia_runtime"))
    events.append(span("synchronize", 500, 40, "mtia_runtime", 1, 0))
    assert read(events)[1] == 50_000 and not any("processes" in it for it in read(events)[3])
    assert picked(rows("trace.json", "gpu"), "compute_ns", "copy_ns") == [(40_000, 10_000)]
    assert picked(rows("trace.json", "stalls"), "call", "total_ns") == [
        ("synchronizeStream", 40_000)
    ]


@pytest.mark.parametrize(
    ("cat", "pid", "named"),
    [("gpu_novel", 0, "gpu_novel"), ("novel", 3, "novel"), (None, 3, "Ascend"), (None, 0, "pid 0")],
)
def test_an_unknown_lane_is_counted_named_and_left_out(cat, pid, named):
    names, busy_ns, lost, (warning,) = read([lane(3, "Ascend"), span("Free", 60, 500, cat, 1, pid)])
    assert (names, busy_ns, lost) == (["aten::mm"], 30_000, {"unknown_events": 1})
    assert f"{named} (1)" in warning


def test_an_unknown_type_on_a_cpu_thread_is_a_range():
    names, busy_ns, lost, (warning,) = read([span("put", 200, 5, "enqueue", tid=8)])
    assert (names, busy_ns, lost) == (["aten::mm", "put"], 30_000, {"unknown_events": 1})
    assert "enqueue (1)" in warning


def test_the_lanes_of_another_profiler_are_read_with_a_warning():
    events = [
        lane(1, "CPU"),
        lane(2, "TPU"),
        span("a", 0, 5, None, 1, 1),
        span("b", 0, 5, None, 1, 2),
    ]
    table = opscope.load(write(events)).report("ops")
    assert len(table.rows) == 2 and "even if it is a device's" in table.warnings[0]


@pytest.mark.parametrize("length", [3, 3_000_000])
@pytest.mark.parametrize(
    "wrap",
    [lambda it: {"rocprofiler-sdk-tool": it}, lambda it: {"losses": it}, lambda it: [{"a": it}]],
)
def test_a_file_that_is_no_timeline_is_told_so_at_any_size(wrap, length):
    with pytest.raises(opscope.TraceError, match="is not a trace with a timeline"):
        rows(write(json.dumps(wrap([0.125] * length))), "ops")
