"""Programs that use the stand-in GPU. test_gpu_stand_in.py runs them in a process of their own,
in this order, since CUPTI is loaded once and torch.profiler's first run changes it for good."""

import contextlib
import csv
import ctypes
import json
import os
import signal
import time
from pathlib import Path

import opscope
import pytest
import torch
from fake_gpu import ADD, MS, Layer, capture, column, device_ns, fake, launch, setting, state, train
from opscope import _gpu, control
from torch import nn

DIRECTIONS = ("forward", "backward")


def has_thread(name):
    for file in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            if file.read_text().strip() == name:
                return True
    return False


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_nothing_is_touched_or_said_until_cuda_starts():
    with opscope.profile("a") as run:
        assert not state("subscribed")
    assert run.report().warnings == ["No module or operator was recorded."]
    assert not torch.cuda.is_initialized()
    assert _gpu.cuda_started in [call for call, _ in torch.cuda._queued_calls]


def test_a_missing_or_unknown_cupti_leaves_the_cpu_recorded(monkeypatch):
    with monkeypatch.context() as patch, opscope.profile("a") as missing:
        patch.setenv("OPSCOPE_CUPTI", "/no/libcupti.so")
        _gpu.cuda_started()
        train(Layer(0), 1)
    assert "CUPTI was not found" in missing.report().warnings[0]
    assert missing.report("modules").rows[0]["calls"] == 1
    setting("version", 140000)
    with opscope.profile("b") as unknown:
        setting("version", 130101)
    assert "CUDA 12 and 13" in unknown.report().warnings[0]


@pytest.mark.parametrize("level", ["modules", "ops", "shapes"])
def test_work_belongs_to_its_module_operator_and_step(level):
    with opscope.profile("a", level) as run:
        train(nn.Sequential(Layer(0.1 * MS), Layer(0.4 * MS)), 80)
    modules = run.report("modules")
    assert (modules.warnings, modules.lost) == ([], {})
    near = lambda value: pytest.approx(value, rel=2e-4)  # noqa: E731
    assert column(modules, "path", "device_forward_ns")["0"] == near(8 * MS)
    assert column(modules, "path", "device_backward_ns")["1"] == near(64 * MS)
    assert modules.rows[0]["device_ns"] == near(120 * MS)
    assert [row["device_ns"] for row in run.report("steps").rows] == [
        pytest.approx(1.5 * MS, rel=2e-3)
    ] * 80
    if level != "modules":
        assert column(run.report("ops"), "name", "device_ns")["stand_in::run"] == near(120 * MS)
    assert run.report("gpu").rows[0]["busy_ns"] == near(120 * MS)


def test_only_calls_that_launch_or_block_are_recorded_and_no_kind_stays_on():
    before = state("call_records")
    with opscope.profile("a") as run:
        torch.ops.stand_in.run(torch.ones(1), ADD, MS)  # It asks for its device too.
        with opscope.scope("allocates"):
            fake.fake_allocate()
        with opscope.scope("reads"):
            fake.fake_copy_to_pageable(ctypes.c_int64(MS))
    assert (state("call_records") - before, state("kinds")) == (5, 0)
    assert column(run.report("stalls"), "call", "cause") == {
        **dict.fromkeys(["cudaMalloc", "cudaHostAlloc", "cuMemMap"], "allocation"),
        "cudaMemcpyAsync": "copy",
    }


def test_every_kind_of_work_is_listed_under_torch_profilers_name():
    with opscope.profile("a") as run, control.cuda_profiler("kernels.csv"):
        launch()
        capture(lambda: [launch("in_graph") for _ in range(3)])()
        launch("triton_poi_fused_0", by_driver=True)
        fake.fake_copy_and_memset(ctypes.c_int64(MS), ctypes.c_uint64(4096))
    with open("kernels.csv") as file:
        names = [row["name"] for row in csv.DictReader(file)]
    assert names == ["void add_kernel<float>(float*, int)", *["in_graph"] * 3, "triton_poi_fused_0"]
    assert run.report("gpu").rows[0]["events"] == 7
    assert run.report("gpu").lost == {}
    run.export("a.json")
    exported = {
        event.get("name") for event in json.loads(Path("a.json").read_text())["traceEvents"]
    }
    assert {"Memcpy HtoD (Pinned -> Device)", "Memset (Device)", "cudaGraphLaunch"} <= exported


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_a_replayed_kernel_belongs_to_the_module_that_was_captured(backend):
    layers = [Layer(MS), Layer(4 * MS)]
    for layer in layers:
        layer.then = int  # Dynamo can follow this.
    model = nn.Sequential(*layers)
    if backend:
        model.compile(backend=backend, fullgraph=True)
    model(torch.ones(1)).sum().backward()
    with opscope.profile("a") as run:
        replay = capture(lambda: model(torch.ones(1)).sum().backward())
        run.step()
        for _ in range(3):
            replay()
            run.step()
    run.export("a.json")
    for recording, steps in [(run, None), (run, "1:4"), (opscope.load("a.json"), "1:4")]:
        modules = recording.report("modules", steps=steps)
        assert (modules.warnings, modules.lost) == ([], {})
        forward, backward = (column(modules, "path", f"device_{it}_ns") for it in DIRECTIONS)
        assert [forward["0"], forward["1"], backward["0"], backward["1"]] == pytest.approx(
            [3 * MS, 12 * MS, 6 * MS, 24 * MS], rel=1e-3
        )
    assert [row["device_ns"] for row in run.report("steps").rows[:4]] == pytest.approx(
        [0, 15 * MS, 15 * MS, 15 * MS], rel=1e-3
    )
    assert {row["operator"] for row in run.report("kernels").rows} == {"stand_in::run"}


def test_a_graph_from_before_the_recording_belongs_to_the_range_that_replays_it():
    replay = capture(lambda: (launch("sgemm_128", 3 * MS), launch("flash_fwd", MS)))
    with opscope.profile("a") as run, opscope.scope("decode"):
        replay()
    kernels = run.report("kernels")
    assert [(row["operator"], row["category"]) for row in kernels.rows] == [
        ("decode", "matrix product"),
        ("decode", "attention"),
    ]
    assert kernels.lost == {"work_without_capture": 2}
    assert "Record the capture too" in kernels.warnings[0]


@pytest.mark.parametrize("version", [130000, 130101])
@pytest.mark.parametrize("options", [{}, {"every": 2}, {"steps": "1:4"}])
def test_a_graph_keeps_its_kernels_in_later_recordings_and_windows(version, options):
    x = torch.ones(1)
    with opscope.profile("first"):
        replay = capture(lambda: launch("in_graph", MS))
    assert state("enabled") == 0
    setting("version", version)
    with opscope.profile("second", **options) as run:
        for _ in range(5):
            torch.ops.stand_in.run(x, ADD, 0)
            with opscope.scope("decode"):
                fake.fake_allocate()
                replay()
            fake.fake_synchronize()
            run.step()
    setting("version", 130101)
    kernels = run.report("kernels", steps="1:4")
    found = [row for row in kernels.rows if row["name"] == "in_graph"]
    assert sum(row["calls"] for row in found) == 3
    # With another call's correlation, they belong to no call rather than to that one.
    assert kernels.lost.get("work_without_launch", 0) == (3 if version == 130000 else 0)
    assert ("decode" in [row["operator"] for row in found]) == (version == 130101)


def test_a_graph_that_another_profiler_has_silenced_is_noted():
    with opscope.profile("first"):
        replay = capture(launch)
    fake.cuptiActivityDisable(5)  # The runtime's kind.
    with opscope.profile("second") as run:
        replay()
    assert any("none of their kernels" in it for it in run.report().warnings)


def test_a_window_enables_cupti_for_its_steps_alone():
    enabled = []
    model = Layer(20 * MS)  # Its work is still running when the window closes.
    model.register_forward_hook(lambda *_: enabled.append((state("enabled") > 0, state("buffers"))))
    with opscope.profile("a", steps="2:4") as run:
        train(model, 6)
    assert [on for on, _ in enabled] == [False, False, True, True, False, False]
    assert enabled[4] == (False, 0)
    assert device_ns(run) == pytest.approx(120 * MS, rel=1e-3)
    fake.fake_synchronize()


@pytest.mark.parametrize(
    ("variables", "count"), [([], 0), (["FINALIZE"], 1), (["FINALIZE", "KEEP"], 0)]
)
def test_cupti_is_finalized_only_if_that_is_asked_for(variables, count, monkeypatch):
    for name in variables:
        monkeypatch.setenv(f"OPSCOPE_{name}_CUPTI", "1")
    before = state("finalized")
    with opscope.profile("a"):
        launch()
    assert (state("finalized") - before, state("finalized_unsafely")) == (count, 0)


def test_stopping_releases_cupti_and_the_cpu_state_never_takes_it(capsys):
    with control.profiler("GPU"):
        torch.ops.stand_in.run(torch.ones(1), ADD, 7 * MS)
    assert "7.00 ms" in capsys.readouterr().out
    assert [state(name) for name in ("subscribed", "enabled", "buffers", "thread_ids")] == [0] * 4
    with control.profiler("CPU"):
        assert not state("subscribed")


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        ("cuptiSubscribe", 39, "another tool"),
        ("cuptiActivityEnable", 35, "error 35"),
        ("cuptiActivityFlushAll", 15, "error 15"),
    ],
)
def test_an_error_of_cuptis_is_one_warning(function, error, words):
    setting(function, error)
    with opscope.profile("a") as run:
        torch.ones(1)
    setting(function, 0)
    (warning,) = run.report("ops").warnings
    assert words in warning
    assert (state("subscribed"), state("enabled")) == (0, 0)


def test_a_forked_child_records_and_a_killed_one_keeps_its_kernels():
    with opscope.profile("a") as run:
        launch()
        if (child := os.fork()) == 0:
            torch.ones(1)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    assert len(run.report("processes").rows) == 2
    while has_thread("opscope-gpu"):  # The child must inherit no lock of the stand-in's.
        time.sleep(0.01)
    if (child := os.fork()) == 0:
        with opscope.profile("b") as killed:
            _gpu.cuda_started()
            torch.ops.stand_in.run(torch.ones(1), ADD, MS)
            deadline = time.monotonic() + 30
            while not device_ns(killed) and time.monotonic() < deadline:
                time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(child, 0)
    assert device_ns(opscope.load("b")) == pytest.approx(MS, rel=1e-3)


def test_torch_profiler_gets_cupti_and_the_gap_is_noted(monkeypatch):
    monkeypatch.setenv("OPSCOPE_FINALIZE_CUPTI", "1")
    x = torch.ones(1)
    finalized = state("finalized")
    with opscope.profile("a") as run:
        torch.ops.stand_in.run(x, ADD, MS)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as theirs:
            assert [state(name) for name in ("subscribed", "enabled", "buffers")] == [0] * 3
            torch.ops.stand_in.run(x, ADD, 2 * MS)
        setting("cuptiSubscribe", 39)  # Kineto keeps its subscription.
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
            pass
        torch.ops.stand_in.run(x, ADD, 4 * MS)
    assert "stand_in::run" in [event.name for event in theirs.events()]
    assert device_ns(run) == pytest.approx(5 * MS, rel=1e-3)
    assert run.report("ops").warnings == [_gpu._GAP]
    assert state("finalized") == finalized


def test_work_without_launches_makes_it_ask_for_every_call():
    x = torch.ones(1)
    setting("cannot_choose_calls", 1)
    with opscope.profile("a") as run:
        calls, deadline = state("call_records"), time.monotonic() + 30
        while state("call_records") == calls and time.monotonic() < deadline:
            torch.ops.stand_in.run(x, ADD, 0)
            time.sleep(0.01)
        torch.ops.stand_in.run(x, "later", MS)
    kernels = run.report("kernels")
    assert column(kernels, "name", "operator")["later"] == "stand_in::run"
    assert kernels.lost["work_without_launch"] > 0
    assert any("asked for every call" in it for it in kernels.warnings)
