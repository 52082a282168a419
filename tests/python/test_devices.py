"""The gpu, kernels and ranks views."""

import collections
import itertools
import random

import opscope
import pytest
from support import cli
from traces import launched, needs_shared, parse, picked, public, rows, span, text_of, write

pytestmark = pytest.mark.any_torch


def test_busy_times_equal_a_count_of_microseconds():
    chance = random.Random(0)
    events, ticks = [], collections.defaultdict(set)
    for number in range(1, 300):
        name, cat = chance.choice(
            [("gemm", "kernel"), ("ncclAll", "kernel"), ("nccl", "gpu_memcpy")]
        )
        start, length = chance.randrange(400, 5000), chance.randrange(40)
        events += launched(name, number, start, length, number % 3, cat)
        ticks[name].update(range(start, start + length))
    chance.shuffle(events)
    (device,) = rows(write(events), "gpu")
    busy = set.union(*ticks.values())
    expected = (busy, ticks["gemm"], ticks["ncclAll"], ticks["gemm"] & ticks["ncclAll"])
    assert picked([device], "busy_ns", "compute_ns", "comm_ns", "overlap_ns") == [
        tuple(1000 * len(each) for each in expected)
    ]
    gaps = sorted((b - a - 1 for a, b in itertools.pairwise(sorted(busy))), reverse=True)
    assert device["gaps"][0]["duration_ns"] == 1000 * gaps[0]
    kernels = rows("trace.json", "kernels")
    assert sum(row["busy_ns"] for row in kernels) == device["busy_ns"]
    work = [event["dur"] for event in events if event["pid"] == 0]
    assert sum(row["total_ns"] for row in kernels) == 1000 * sum(work)


def two_steps():
    return [
        span("ProfilerStep#4", 0, 1000, "user_annotation"),
        span("ProfilerStep#5", 1000, 1000, "user_annotation"),
        span("nn.Module: Net_0", 5, 990, "python_function"),
        span("nn.Module: Head_0", 100, 800, "python_function"),
        span("aten::linear", 8, 10),
        span("aten::addmm", 9, 8),
        *launched("void ns::gemm<float>(int)", 10, 15, 85),
        span("aten::item", 150, 700),
        span("aten::_local_scalar_dense", 160, 600),
        span("elsewhere", 0, 2000, tid=8),
        span("aten::relu", 940, 20),
        *launched("relu", 950, 1100, 50),
        span("relu", 1100, 50, "gpu_user_annotation", 1, 0),
        span("stray", 1160, 5, "kernel", 1, 0, correlation=77),
    ]


def test_a_gap_names_where_the_launching_thread_was():
    gap = rows(write(two_steps()), "gpu")[0]["gaps"][0]
    assert picked([gap], "start_ns", "duration_ns", "activity", "module", "operator", "next") == [
        (85_000, 1_000_000, "forward", "Head_0", "aten::_local_scalar_dense", "relu")
    ]
    assert "module Head_0 (80.0%)" in cli("report", "trace.json", "--view", "gpu").stdout


def test_kernels_go_with_their_launchs_operator_module_and_step():
    keys = ("name", "operator", "module", "total_ns", "launch_delay_ns")
    joined = [
        ("gemm", "aten::addmm", "Net", 85_000, 4_000),
        ("relu", "aten::relu", "Net", 50_000, 149_000),
    ]
    stray = [("stray", None, None, 5_000, None)]
    assert picked(rows(write(two_steps()), "kernels"), *keys) == joined + stray
    assert picked(rows("trace.json", "kernels", steps="4:5"), *keys) == joined
    assert picked(rows("trace.json", "kernels", steps="5:"), *keys) == stray
    assert picked(rows("trace.json", "kernels", module="Net"), *keys) == joined


@needs_shared
@pytest.mark.parametrize("name", ["hta_nccl", "tl_h100_bert", "hta_rocm_mi250"])
def test_operators_agree_with_kinetos_own_external_ids(name):
    events = parse(public(name))["traceEvents"]
    calls = [event for event in events if event.get("cat") == "cpu_op"]
    names = {call["args"]["External id"]: call["name"] for call in calls}
    ranges = {"allreduce": "nccl:all_reduce", "broadcast": "nccl:broadcast"}
    expected = collections.Counter()
    for event in events:
        if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"):
            own = names.get(event["args"]["External id"])
            expected[ranges.get(event["args"].get("Collective name"), own)] += int(
                event["dur"] * 1000
            )
    seen = collections.Counter()
    for row in rows(public(name), "kernels"):
        seen[row["operator"]] += row["total_ns"]
    assert seen == expected


@pytest.mark.parametrize("view", ["gpu", "kernels", "ranks"])
def test_a_trace_without_the_data_gives_no_rows_and_a_warning(view):
    report = opscope.load(write([span("aten::mm", 1, 1)])).report(view)
    assert (report.rows, len(report.warnings)) == ([], 1)


@pytest.mark.parametrize("delay", [0, 300])
def test_nccl_ranks_line_up_whatever_their_clocks_say(delay):
    for rank in range(4):
        events = []
        for step in range(3):
            start, late = 5_000_000 * rank + 1000 * step + 1, delay * (rank == 2)
            events += [
                span(f"ProfilerStep#{step}", start, 1000, "user_annotation"),
                span("enumerate(DataLoader)#next", start, 10 + late, "user_annotation"),
                *launched("ncclAllReduce(int)", start + 400, start + 450 + late, 500 - late),
            ]
        write(text_of(events, distributedInfo={"rank": rank}), f"job/{9 - rank}.json")
    ranks = rows("job", "ranks")
    assert picked(ranks, "rank", "straggler", "wait_ns", "late_ns") == [
        (rank, True, 0, 300_000) if delay and rank == 2 else (rank, False, 1000 * delay, 0)
        for rank in range(4)
    ]
    assert not delay or "300 µs more in data" in ranks[2]["cause"]


@needs_shared
def test_a_replay_of_a_graph_belongs_to_its_range_and_leads_the_summary():
    events = parse(public("tl_vllm_graph"))["traceEvents"]
    (launch,) = (it for it in events if it["name"] == "hipGraphLaunch")
    (scope,) = (it["name"] for it in events if it["cat"] == "user_annotation")
    correlation = launch["args"]["correlation"]
    work = [it for it in events if it["cat"] in ("kernel", "gpu_memcpy")]
    replayed = [it for it in work if it["args"]["correlation"] == correlation]
    first, *others = rows(public("tl_vllm_graph"), "summary")
    assert (first["kind"], first["subject"]) == ("cuda_graphs", scope)
    assert first["share"] == pytest.approx(
        float(sum(it["dur"] for it in replayed) / sum(it["dur"] for it in work))
    )
    assert "outside" not in [row["kind"] for row in others]
    kernels = {row["name"]: row for row in rows(public("tl_vllm_graph"), "kernels")}
    assert kernels["kernel_unified_attention_3d"]["category"] == "attention"
    assert kernels["kernel_unified_attention_3d"]["operator"] == scope
    assert kernels["triton_poi_fused__to_copy_1"]["operators"] == ["_to_copy"]


def test_a_kernel_that_torchs_mark_kernels_named_keeps_that_name():
    launch, kernel = launched("sgemm", 10, 20, 5)
    launch["name"] = "cudaGraphLaunch"
    marked = {**kernel, "ts": 30, "args": {**kernel["args"], "name": "layers.0.mlp"}}
    path = write([span("decode", 0, 50, "user_annotation"), launch, kernel, marked])
    assert sorted(picked(rows(path, "kernels"), "operator", "replayed_ns")) == [
        ("decode", 5000),
        ("layers.0.mlp", 5000),
    ]
