"""What real jobs on Gloo communicate, and what imported traces say of theirs."""

import opscope
import pytest
from distributed_support import finished
from support import modules
from traces import launched, needs_shared, parse, picked, public, rows, span, text_of, write

MS = 1_000_000


def by_kind(recording, **query):
    return {row["kind"]: row for row in recording.report("collectives", **query).rows}


@pytest.mark.parametrize("options", [("--level", "modules"), ("--budget", "0.1")])
def test_every_kind_is_counted_with_its_bytes(options):
    recording = finished("every_kind", 2, *options)
    found = by_kind(recording, steps="1:4")
    assert {kind: (row["calls"], row["bytes"]) for kind, row in found.items()} == {
        "all_reduce": (6, 6 * 40),
        "broadcast": (3, 3 * 24),
        "all_gather": (3, 3 * 40),
        "all_to_all": (3, 3 * 16),
        "barrier": (3, 0),
        "send": (3, 3 * 28),
        "recv": (3, 3 * 28),
    }
    assert all(row["ranks"] == [0, 1] and row["total_ns"] > 0 for row in found.values())
    assert not recording.report("hang").facts["hangs"] and recording.report().lost == {}
    assert by_kind(opscope.load(recording.export("job.json")), steps="1:4") == found


def test_a_straggler_is_judged_within_its_group_and_traced_to_its_function():
    recording = finished("late_in_one_pair", 4)
    table = recording.report("collectives", steps="1:20")
    assert picked(table.rows, "ranks", "calls") == [([2, 3], 19), ([0, 1], 19)]
    assert table.rows[0]["late_rank"] == 3 and table.rows[0]["late_ns"] > 19 * 15 * MS
    (straggler,) = (row for row in recording.report("ranks").rows if row["straggler"])
    assert straggler["rank"] == 3 and "tokenise (ranks.py" in straggler["cause"]


def test_time_is_exposed_only_while_the_thread_waits():
    found = by_kind(finished("overlapped", 2), steps="1:6")
    assert found["broadcast"]["overlapped_ns"] > 3 * found["broadcast"]["exposed_ns"]
    assert found["all_reduce"]["exposed_ns"] > 3 * found["all_reduce"]["overlapped_ns"]
    assert found["all_reduce"]["wait_ns"] > found["all_reduce"]["transfer_ns"]


def test_ddp_waits_for_its_bucket(level):
    recording = finished("ddp", 2, "--level", level)
    row = by_kind(recording, steps="2:6")["all_reduce"]
    assert (row["calls"], row["bytes"]) == (4, 4 * 4 * (3 * 65 * 64 + 65))
    assert list(row["for_ns"]) == ["bucket 0"] and row["exposed_ns"] > 0.8 * row["wait_ns"]
    steps = recording.report("steps", steps="2:6").rows
    assert sum(it["comm_ns"] for it in steps) == pytest.approx(2 * row["total_ns"], abs=2)


def test_fsdp_gathers_for_the_module_that_it_prefetches():
    recording = finished("fsdp", 2)
    found = modules(recording, steps="1:6")
    assert all(found[path]["comm_ns"] > 0 for path in "012") and found["3"]["comm_ns"] == 0
    for path in "012":
        names = [row["name"] for row in recording.report("ops", module=path).rows]
        assert {name for name in names if "prefetch" in name} <= {
            f"FSDP::backward_prefetch for {path}"
        }
    assert not any("prefetch" in it["name"] for it in recording.report("ops", module="3").rows)


def test_tensor_parallelism_reduces_for_the_layer_that_is_split_by_rows():
    row = by_kind(finished("tensor_parallel", 2), steps="1:6")["all_reduce"]
    assert (row["calls"], row["bytes"], list(row["for_ns"])) == (5, 5 * 4 * 4 * 64, ["1"])


def test_a_pipeline_sends_activations_and_gradients():
    found = by_kind(finished("pipeline", 2), steps="2:6")
    for kind in ("send", "recv"):
        assert (found[kind]["calls"], found[kind]["bytes"]) == (16, 16 * 4 * 2 * 64)
    assert found["recv"]["exposed_ns"] > 0


@pytest.mark.any_torch
@pytest.mark.parametrize(
    "kernel",
    ["ncclDevKernel_AllReduce_Sum_f32", "void vllm::cross_device_reduce_1stage<__half, 2>(int)"],
)
def test_kernels_are_split_into_waiting_transfer_and_overlap(kernel):
    for rank, start in enumerate([200, 500]):
        events = [
            span("ProfilerStep#1", 0, 1000, "user_annotation"),
            *launched("gemm", 10, 100, 200 if rank == 0 else 400),
            *launched(kernel, 20, start, 600 - start, stream=2),
        ]
        members = {"distributedInfo": {"rank": rank}, "baseTimeNanoseconds": rank * 7 * MS}
        write(text_of(events, **members), f"job/{rank}.json")
    table = opscope.load("job").report("collectives")
    keys = ("kind", "ranks", "total_ns", "wait_ns", "transfer_ns", "overlapped_ns", "late_rank")
    assert picked(table.rows, *keys) == [
        ("all_reduce", [0, 1], 250_000, 150_000, 100_000, 50_000, 1)
    ]
    assert table.facts["clock_offsets_ns"] == {"0": 0, "1": 7 * MS}
    assert [row["late_ns"] for row in rows("job", "ranks")] == [0, 300_000]


@needs_shared
@pytest.mark.any_torch
def test_a_real_nccl_trace_has_the_bytes_that_kineto_wrote():
    path = public("hta_nccl")
    kernels = [
        it for it in parse(path)["traceEvents"] if it.get("name", "").startswith("ncclKernel_AllR")
    ]
    row = by_kind(opscope.load(path))["all_reduce"]
    assert (row["ranks"], row["calls"], row["wait_ns"]) == ([0, 1], len(kernels), None)
    assert row["bytes"] == sum(4 * it["args"]["In msg nelems"] for it in kernels)
    assert row["total_ns"] == sum(it["dur"] for it in kernels) * 1000
    assert "record_param_comms" not in str(opscope.load(path).report())
