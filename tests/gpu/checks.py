"""The checks of scripts/check_gpu.sh. Each has its own process, and a folder for its recordings.
Expected values are torch.profiler's and torch's own. What a check returns goes into the table."""

import contextlib
import copy
import csv
import functools
import io
import os
import subprocess
from pathlib import Path

import gpu as benchmark
import opscope
import torch
from devices import StandIn, kernels_in
from opscope import control
from torch import nn

STEPS = 5
CHECKS = {}


def check(**variants):
    """Registers a function once, or once for each of the arguments that it is to be given."""

    def register(function):
        if not variants:
            CHECKS[function.__name__] = function
        for name, argument in variants.items():
            CHECKS[f"{function.__name__}_{name}"] = functools.partial(function, argument)
        return function

    return register


def training(model, x):
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    def step():
        model(x).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def inputs(device, **options):
    return torch.randn(device.rows, device.width, device=device.name, **options)


def block(width, hidden):
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))


def mlp(device):
    return device.place(block(device.width, device.width))


def transformer(device):
    width = device.width // 2
    layers = [nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True) for _ in range(4)]
    x = torch.randn(8, device.rows // 16, width, device=device.name)
    return training(device.place(nn.Sequential(*layers)), x)


def convolutions(device):
    width, side = device.width // 16, device.rows // 64 + 1
    layers = [
        nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU())
        for _ in range(4)
    ]
    x = torch.randn(32, width, side, side, device=device.name)
    return training(device.place(nn.Sequential(*layers)), x)


def compiled(device):
    return training(torch.compile(mlp(device), backend=device.compiler), inputs(device))


def graph(device):
    model, x = mlp(device).requires_grad_(False), inputs(device)
    model(x)
    return device.capture(lambda: model(x))


def one_rank(device):
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group(device.collectives, store=store, rank=0, world_size=1)
    return training(nn.parallel.DistributedDataParallel(mlp(device)), inputs(device))


def repeat(device, step):
    for _ in range(STEPS):
        step()
    device.synchronize()


def events_of(run):
    return run.report("gpu").rows[0]["events"]


@check(transformer=transformer, cnn=convolutions, compiled=compiled, graph=graph, nccl=one_rank)
def same_kernels(make, device):
    step = make(device)
    repeat(device, step)
    with opscope.profile("recording") as run:
        repeat(device, step)
    names, total = kernels_in(run.export("opscope.json.gz"))
    expected, expected_total = device.expected_kernels(lambda: repeat(device, step))
    assert names == expected, f"only ours: {names - expected}, only theirs: {expected - names}"
    assert abs(total / expected_total - 1) < 0.03, f"{total} us, and not {expected_total}"
    assert set(run.report("gpu").lost) <= {"work_without_capture"}, run.report("gpu").lost
    return f"{names.total()} kernels, {total / expected_total:.3f} times the time"


@check()
def collectives(device):
    with opscope.profile("recording") as run:
        repeat(device, one_rank(device))
    rows = run.report("collectives", steps=f"2:{STEPS}").rows
    sent = sum(row["bytes"] for row in rows if row["kind"] == "all_reduce")
    assert sent == (STEPS - 2) * 2 * 4 * device.width * (device.width + 1), rows


@check(modules="modules", ops="ops")
def both_directions(level, device):
    model = device.place(nn.Sequential(*(nn.Linear(device.width, it) for it in (device.width, 2))))
    step = training(model, inputs(device))
    repeat(device, step)
    with opscope.profile("recording", level) as run:
        repeat(device, step)
    rows = {row["path"]: row for row in run.report("modules").rows}
    for key in ("device_forward_ns", "device_backward_ns"):
        assert rows["0"][key] > 3 * rows["1"][key] > 0, (key, rows["0"][key], rows["1"][key])


@check()
def window(device):
    step = transformer(device)
    repeat(device, step)
    with opscope.profile("window", steps="2:4") as part:
        repeat(device, step)
    with opscope.profile("whole") as whole:
        repeat(device, step)
    assert events_of(part) * STEPS == events_of(whole) * 2, (events_of(part), events_of(whole))
    assert part.report("gpu").lost == {}, part.report("gpu").lost


@check(kept="0", finalized="1")
def recording_again(finalizes, device):
    os.environ["OPSCOPE_FINALIZE_CUPTI"] = finalizes
    with opscope.profile("capture"):
        step = graph(device) if finalizes == "0" else transformer(device)
        repeat(device, step)
    runs = []
    for name, options in [("second", {}), ("every", {"every": 2}), ("window", {"steps": "1:2"})]:
        with opscope.profile(name, **options) as run:
            for _ in range(3):
                step()
                device.synchronize()
                run.step()
        runs.append(run)
    counts = [events_of(run) for run in runs]
    assert counts[0] == counts[1] == 3 * counts[2] > 0, counts
    assert device.expected_kernels(lambda: repeat(device, step))[0], "torch.profiler saw no kernel"
    return f"lost: {runs[0].report('gpu').lost}"


@check()
def torch_profiler_inside(device):
    step = transformer(device)
    repeat(device, step)
    with opscope.profile("recording") as run:
        step()
        assert device.expected_kernels(lambda: repeat(device, step))[0]
        step()
    assert any("torch.profiler" in warning for warning in run.report().warnings)
    with opscope.profile("once") as once:
        step()
    assert events_of(run) == 2 * events_of(once), (events_of(run), events_of(once))


@check()
def stall_of_item(device):
    class Reader(nn.Module):
        def forward(self, x):
            return x * device.read(x)

    model, x = nn.Sequential(mlp(device), Reader()), inputs(device)
    with opscope.profile("recording") as run:
        repeat(device, lambda: model(x))
    rows = run.report("stalls").rows
    assert any(row["name"].endswith("::item") and row["module"] == "1" for row in rows), rows


@check()
def other_stalls(device):
    model, x = mlp(device).requires_grad_(False), inputs(device)
    with opscope.profile("recording") as run, opscope.scope("all"):
        for _ in range(1000):
            nn.functional.linear(x, model[0].weight).sin_().cos_()
        x.cpu()
        torch.cuda.empty_cache()
    causes = {row["cause"] for row in run.report("stalls").rows}
    device.require_hardware()
    assert {"full queue", "copy", "allocation"} <= causes, causes


@check(native="", expandable="expandable_segments:True")
def memory(settings, device):
    torch._C._accelerator_setAllocatorSettings(settings)
    step = transformer(device)
    step()
    with opscope.profile("recording", memory=True) as run:
        repeat(device, step)
    rows = [row for row in run.report("memory").rows if row["device"].startswith(device.name)]
    peak = sum(row["live_at_peak_bytes"] for row in rows)
    assert peak > 0, run.report("memory").warnings
    device.require_hardware()
    torch.cuda.reset_peak_memory_stats()
    repeat(device, step)
    expected = torch.cuda.max_memory_allocated()
    assert abs(peak / expected - 1) < 0.005, (peak, expected)
    return f"{peak / expected:.4f} times torch's peak"


@check()
def replay(device):
    eager = block(device.width, device.width).to(device.name)
    traced, x = opscope.trace(copy.deepcopy(eager), optimize=False), inputs(device)
    optimized = opscope.trace(copy.deepcopy(eager))
    for _ in range(6):
        results = [model(x) for model in (eager, traced, optimized)]
        for result in results:
            result.mean().backward()
        assert torch.equal(results[0], results[1])
        torch.testing.assert_close(results[2], results[0])
    for model in (traced, optimized):
        assert (model.replays, list(model.fallbacks)) == (5, []), model.fallbacks
        for ours, theirs in zip(model.parameters(), eager.parameters(), strict=True):
            torch.testing.assert_close(ours.grad, theirs.grad)


@check()
def cuda_profiler(device):
    model = mlp(device)
    with control.cuda_profiler("kernels.csv"):
        model(inputs(device))
    with open("kernels.csv") as file:
        assert len(list(csv.DictReader(file))) >= 2


@check()
def run_and_fork(device):
    Path("train.py").write_text(
        "import os, torch, devices\n"
        "assert not torch.cuda.is_initialized()\n"
        "if os.fork() == 0:\n"
        f"    device = devices.{type(device).__name__}()\n"
        "    device.read(device.place(torch.nn.Linear(9, 9))(torch.ones(9, device=device.name)))\n"
        "else:\n"
        "    assert os.wait()[1] == 0\n"
    )
    subprocess.run(["opscope", "run", "-o", "recording", "train.py"], check=True)
    assert events_of(opscope.load("recording")) > 0


def captured(device, model, x):
    with torch.no_grad():
        model(x)
        return device.capture(lambda: model(x))


def graphed(device, model, x):
    device.require_hardware()
    torch.cuda.make_graphed_callables(model, (x,))
    return lambda: model(x).sum().backward()


def compiled_in(mode):
    def prepare(device, model, x):
        if mode:
            device.require_hardware()
        model.compile(backend=device.compiler, mode=mode)
        return lambda: model(x).sum().backward()

    return prepare


@check(
    graph=captured,
    graphed=graphed,
    compiled=compiled_in(None),
    reduce_overhead=compiled_in("reduce-overhead"),
)
def heavy_layer(prepare, device):
    """The second layer has eight times the work of the others."""
    sizes = [device.width // 2, 4 * device.width, device.width // 2]
    model = device.place(nn.Sequential(*(block(device.width, it) for it in sizes)))
    with opscope.profile("recording") as run:
        step = prepare(device, model, inputs(device, requires_grad=True))
        for _ in range(10):
            model.zero_grad()
            step()
            run.step()
        device.synchronize()
    report = run.report("modules", steps="5:10")
    times = {row["path"]: row["device_ns"] for row in report.rows}
    assert report.lost == {}, report.lost
    assert 5 < times["1"] / times["2"] < 11, times
    assert sum(times[path] for path in "012") > 0.9 * times[""], times
    return f"{times['1'] / times['2']:.2f} times the last layer"


@check()
def overhead(device):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if isinstance(device, StandIn):
            missed = benchmark.run(stand_in_step, rounds=1, steps=4)
        else:
            missed = benchmark.run()
    print(printed.getvalue())
    device.require_hardware()
    assert not missed, printed.getvalue().splitlines()[-1]
    return "every target holds"


def stand_in_step():
    return transformer(StandIn())
