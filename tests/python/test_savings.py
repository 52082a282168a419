"""Savings on traces whose times are known: made-up ones, and real ones from GPUs."""

import opscope
import pytest
from traces import needs_shared, parse, public, rows, span, text_of, write

pytestmark = pytest.mark.any_torch

US = 1000


def job(step, gpu=None):
    """Ten steps of 1,000 µs. `step(ts)` gives the events of one."""
    events = []
    for number in range(10):
        ts = 1000 * number + 1
        events += [span(f"ProfilerStep#{number + 5}", ts, 1000, "user_annotation"), *step(ts)]
    return opscope.load(write(text_of(events, deviceProperties=[{"name": gpu}] if gpu else [])))


def on_gpu(name, kernel, ts, start, dur, host=5, cat="kernel"):
    ids = {"correlation": ts}
    return [
        span(name, ts, host),
        span("cudaLaunchKernel", ts + 1, 1, "cuda_runtime", **ids),
        span(kernel, start, dur, cat, 1, 0, device=0, stream=1, **ids),
    ]


def by_kind(recording):
    return {row["kind"]: row for row in recording.report().rows}


@pytest.mark.parametrize(
    ("gpu", "kernel", "fix", "speedup"),
    [
        ("NVIDIA A100-SXM4-40GB", "ampere_sgemm_128x64_nn", "matmul_precision", 156 / 19.5),
        ("Tesla V100-SXM2-16GB", "volta_sgemm_128x64_nn", "autocast", 125 / 15.7),
        ("NVIDIA A100-SXM4-40GB", "cutlass_80_tensorop_s1688gemm_64x64", None, None),
        ("NVIDIA A100-SXM4-40GB", "ampere_fp16_sgemm_fp16_64x32", None, None),
        ("NVIDIA A1000", "ampere_sgemm_128x64_nn", None, None),
    ],
)
def test_float32_products_are_told_what_their_gpu_has(gpu, kernel, fix, speedup):
    found = by_kind(job(lambda ts: on_gpu("aten::mm", kernel, ts + 1, ts + 10, 900), gpu))
    if fix is None:
        assert "float32_products" not in found
        return
    assert fix in found["float32_products"]["fix"]
    assert found["float32_products"]["saving_ns"] == pytest.approx(
        900 * US * (1 - 1 / speedup), 0.01
    )


@pytest.mark.parametrize("memory", ["Pageable", "Pinned"])
def test_a_batch_from_pageable_memory_is_told_to_pin(memory):
    def step(ts):
        loader = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
        copy = f"Memcpy HtoD ({memory} -> Device)"
        return [
            span(loader, ts + 1, 10, "user_annotation"),
            *on_gpu("aten::copy_", copy, ts + 20, ts + 25, 300, 310, "gpu_memcpy"),
        ]

    finding = by_kind(job(step)).get("data")
    assert (finding is not None) is (memory == "Pageable")
    if finding:
        assert "pin_memory=True" in finding["fix"] and finding["saving_ns"] == 300 * US


@pytest.mark.parametrize(("busy_us", "saving_us"), [(500, 400), (700, 300)])
def test_a_wait_for_the_gpu_costs_no_more_than_the_gpu_idles(busy_us, saving_us):
    def step(ts):
        return [
            *on_gpu("aten::add", "add", ts + 1, ts + 10, busy_us),
            span("aten::item", ts + 100, 402),
            span("cudaStreamSynchronize", ts + 101, 400, "cuda_runtime"),
        ]

    finding = by_kind(job(step))["sync_bound"]
    assert finding["saving_ns"] == pytest.approx(saving_us * US, rel=0.01)
    assert "detach()" in finding["fix"]


@pytest.mark.parametrize(("busy_us", "saving_us"), [(100, 400), (985, None)])
def test_the_optimizers_loop_costs_nothing_behind_a_busy_gpu(busy_us, saving_us):
    def step(ts):
        return [
            *on_gpu("aten::mm", "gemm", ts + 1, ts + 5, busy_us),
            span("Optimizer.step#Lion.step", ts + 500, 400, "user_annotation"),
            *(span("aten::add_", ts + 510 + 30 * i, 10) for i in range(10)),
        ]

    finding = by_kind(job(step)).get("optimizer")
    assert (finding and finding["saving_ns"] / US) == saving_us


def test_attention_and_anomaly_mode_are_found_in_an_imported_trace():
    def step(ts):
        times = [("bmm", 100), ("div", 50), ("_softmax", 150), ("bmm", 100)]
        starts = [sum(dur for _, dur in times[:i]) for i in range(4)]
        node = "autograd::engine::evaluate_function: MulBackward0"
        return [
            *(span(f"aten::{n}", ts + at, dur) for (n, dur), at in zip(times, starts, strict=True)),
            span(node, ts + 500, 400),
            span("aten::isnan", ts + 510, 200),
            span("aten::_is_any_true", ts + 720, 100),
        ]

    first, second = job(step).report().rows[:2]
    assert (first["kind"], first["saving_ns"]) == ("anomaly_mode", 300 * US)
    assert (second["kind"], second["saving_ns"]) == ("attention", 200 * US)


@needs_shared
def test_workers_are_advised_only_for_the_job_that_had_none():
    before, after = (rows(public(f"kineto_resnet50_w{n}_2021"), "summary") for n in (0, 4))
    events = parse(public("kineto_resnet50_w0_2021"))["traceEvents"]
    waits_us = [it["dur"] for it in events if it["name"].startswith("enumerate(DataLoader)")]
    assert before[0]["kind"] == "data" and "data" not in [row["kind"] for row in after]
    assert before[0]["saving_ns"] == pytest.approx(sum(waits_us) / len(waits_us) * US, rel=0.02)


@needs_shared
@pytest.mark.parametrize("view", ["ops", "modules"])
def test_gpu_tables_show_shares_of_gpu_time_under_short_names(view):
    table = opscope.load(public("tl_h100_bert")).report(view)
    times = [row["device_ns"] for row in table.rows]
    whole = sum(times) if view == "ops" else times[0]
    assert [row["device_share"] for row in table.rows] == pytest.approx(
        [it / whole for it in times]
    )
    assert view == "modules" or times == sorted(times, reverse=True)
    text = str(table)
    assert "GPU share" in text and " Share" not in text and "BertModel_0." not in text


@needs_shared
def test_a_short_name_selects_its_module():
    path = public("tl_h100_bert")
    (decoder,) = (row for row in rows(path, "modules") if row["path"].endswith(".Linear_25"))
    assert rows(path, "ops", module="Linear_25") == rows(path, "ops", module=decoder["path"])
    for view in ("calls", "kernels", "stalls", "roofline", "summary"):
        assert "BertModel_0." not in str(opscope.load(path).report(view))
