"""Needs an NVIDIA GPU: `make test-gpu`. Expected values are torch.profiler's and torch's own."""

import collections
import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import opscope
import pytest
import torch
import transformers
from opscope import control
from torch import nn

STEPS = 5


@pytest.fixture(autouse=True)
def _gpu_and_folder(tmp_path, monkeypatch):
    assert torch.cuda.is_available(), "these tests need a GPU"
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def training(model, loss_of):
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step():
        loss_of(model).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def gpt2():
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=4)).cuda()
    tokens = torch.randint(50257, (8, 256), device="cuda")
    return training(model, lambda model: model(tokens, labels=tokens).loss)


def resnet():
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig()).cuda()
    images = torch.randn(32, 3, 224, 224, device="cuda")
    return training(model, lambda model: model(images).logits.sum())


def mlp():
    return nn.Sequential(nn.Linear(2048, 2048), nn.GELU(), nn.Linear(2048, 2048)).cuda()


def compiled():
    x = torch.randn(4096, 2048, device="cuda")
    return training(torch.compile(mlp()), lambda model: model(x).sin().sum())


def graph():
    model, x, captured = mlp(), torch.randn(4096, 2048, device="cuda"), torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(x)
        with torch.cuda.graph(captured):
            model(x)
    return lambda kept=(model, x): captured.replay()


def repeat(step):
    for _ in range(STEPS):
        step()
    torch.cuda.synchronize()


def kernels_in(path):
    """Calls by name, and the total microseconds."""
    events = json.loads(Path(path).read_text())["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    return collections.Counter(it["name"] for it in kernels), sum(it["dur"] for it in kernels)


def torchs_kernels(step):
    with torch.profiler.profile() as profiler:
        repeat(step)
    profiler.export_chrome_trace("theirs.json")
    return kernels_in("theirs.json")


# First, while this process has not used torch.profiler, so that stopping finalises CUPTI.
def test_recording_again_and_torch_profiler_work_after_a_stop():
    step = graph()
    totals = []
    for name in ("first", "second"):
        with opscope.profile(name) as run:
            step()  # Still running at the stop.
        totals.append(run.report("gpu").rows[0]["events"])
    assert totals[0] == totals[1] > 0
    assert torchs_kernels(step)[0]


@pytest.mark.parametrize("make", [gpt2, resnet, compiled, graph])
def test_kernels_equal_torch_profilers(make):
    step = make()
    repeat(step)
    with opscope.profile("trace") as run:
        repeat(step)
    run.export("ours.json")
    names, total = kernels_in("ours.json")
    expected_names, expected_total = torchs_kernels(step)
    assert names == expected_names
    assert total == pytest.approx(expected_total, rel=0.03)
    assert run.report("gpu").lost == {}


@pytest.mark.parametrize("level", ["modules", "ops"])
def test_kernels_belong_to_their_modules_in_both_directions(level):
    model = nn.Sequential(nn.Linear(4096, 4096), nn.Linear(4096, 8)).cuda()
    x = torch.randn(8192, 4096, device="cuda")
    step = training(model, lambda model: model(x).sum())
    repeat(step)
    with opscope.profile("trace", level) as run:
        repeat(step)
    rows = {row["path"]: row for row in run.report("modules").rows}
    for key in ("device_forward_ns", "device_backward_ns"):
        assert rows["0"][key] > 3 * rows["1"][key] > 0
    assert "gpu_bound" in [row["kind"] for row in run.report().rows]


def test_item_is_named_as_a_stall():
    class Reader(nn.Module):
        def forward(self, x):
            return x * x.sum().item()

    model, x = nn.Sequential(mlp(), Reader()), torch.randn(4096, 2048, device="cuda")
    with opscope.profile("trace") as run:
        repeat(lambda: model(x))
    assert ("aten::item", "1") in [
        (row["name"], row["module"]) for row in run.report("stalls").rows
    ]


def test_the_memory_peak_is_torchs():
    step = gpt2()
    step()
    torch.cuda.reset_peak_memory_stats()
    with opscope.profile("trace", memory=True) as run:
        repeat(step)
    rows = [row for row in run.report("memory").rows if row["device"] == "cuda:0"]
    peak = sum(row["live_at_peak_bytes"] for row in rows)
    assert peak == pytest.approx(torch.cuda.max_memory_allocated(), rel=0.005)


def test_torch_profiler_inside_a_recording_works_and_leaves_a_noted_gap():
    step = graph()
    with opscope.profile("trace") as run:
        step()
        assert torchs_kernels(step)[0]
        step()
    assert any("torch.profiler" in warning for warning in run.report().warnings)
    with opscope.profile("once") as once:
        step()
    assert run.report("gpu").rows[0]["events"] == 2 * once.report("gpu").rows[0]["events"]


def test_cuda_profiler_lists_kernels():
    with control.cuda_profiler("kernels.csv"):
        torch.ones(9, device="cuda").sin()
    with open("kernels.csv") as file:
        assert any("sin" in row["name"] for row in csv.DictReader(file))


def test_run_leaves_cuda_alone_so_that_a_child_can_start_it():
    Path("train.py").write_text(
        "import os, torch\n"
        "assert not torch.cuda.is_initialized()\n"
        "if os.fork() == 0:\n"
        "    torch.ones(9, device='cuda').sin().sum().item()\n"
        "else:\n"
        "    assert os.wait()[1] == 0\n"
    )
    path = os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)])
    subprocess.run(
        ["opscope", "run", "-o", "trace", "train.py"], check=True, env={**os.environ, "PATH": path}
    )
    assert opscope.load("trace").report("gpu").rows[0]["events"] > 0


def captured(model, x):
    graph = torch.cuda.CUDAGraph()
    model(x)
    with torch.cuda.graph(graph):
        model(x)
    return graph.replay


def graphed(model, x):
    torch.cuda.make_graphed_callables(model, (x,))
    return lambda: model(x).sum().backward()


def compiled(mode):
    def prepare(model, x):
        model.compile(mode=mode)
        return lambda: model(x).sum().backward()

    return prepare


@pytest.mark.parametrize(
    "prepare", [captured, graphed, compiled("default"), compiled("reduce-overhead")]
)
def test_a_layer_with_eight_times_the_work_stands_out_inside_a_graph(prepare):
    def block(width):
        return nn.Sequential(nn.Linear(2048, width), nn.GELU(), nn.Linear(width, 2048))

    model = nn.Sequential(block(1024), block(8192), block(1024)).cuda()
    with opscope.profile("trace") as run:
        step = prepare(model, torch.randn(4096, 2048, device="cuda", requires_grad=True))
        for _ in range(10):
            model.zero_grad()
            step()
            run.step()
        torch.cuda.synchronize()
    report = run.report("modules", steps="5:10")
    times = {row["path"]: row["device_ns"] for row in report.rows}
    assert report.lost == {}
    assert 5 < times["1"] / times["2"] < 11
    assert sum(times[path] for path in "012") > 0.9 * times[""]
