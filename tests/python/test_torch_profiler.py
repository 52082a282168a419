"""Traces that the installed torch.profiler writes, and real DDP."""

import json
import sys
from pathlib import Path

import opscope
import torch
from support import Delay, Slow, check, script
from torch import nn
from torch.utils.checkpoint import checkpoint
from traces import parse, picked, rows


def test_modules_lines_and_arguments_come_from_torch_profilers_stacks():
    forward, backward = Delay(0.02), Delay(0.04)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.slow, self.last = nn.Linear(4, 4), Slow(forward, backward), nn.Tanh()

        def forward(self, x):
            return checkpoint(self.last, self.slow(self.first(x)), use_reentrant=False)

    model = Net()
    checkpoint(model.last, torch.ones(1, requires_grad=True), use_reentrant=False)  # Imports much.
    with torch.profiler.profile(with_stack=True, record_shapes=True) as profiler:
        for _ in range(2):
            model(torch.ones(2, 4)).sum().backward()
            # With stacks, torch 2.10 never frees a real optimizer, and later tests need none alive.
            with torch.profiler.record_function("Optimizer.step#SGD.step"):
                model.zero_grad()
    profiler.export_chrome_trace("trace.json")

    modules = {row["type"]: row for row in rows("trace.json", "modules")}
    assert [modules[name]["calls"] for name in ("Net", "Linear", "Slow", "Tanh")] == [2] * 4
    assert modules["Slow"]["forward_ns"] > 0.95 * forward.ns
    assert modules["Slow"]["backward_ns"] > 0.95 * backward.ns
    assert modules["Tanh"]["recompute_ns"] > 0
    steps = [step for step in rows("trace.json", "steps") if step["optimizer_ns"]]
    assert [step["step"] for step in steps] == [0, 1]
    calls = {row["name"]: row for row in rows("trace.json", "calls")}
    assert list(calls["aten::linear"]["args"].values())[:2] == ["float32[2, 4]", "float32[4, 4]"]
    assert "test_torch_profiler.py:" in calls["aten::linear"]["source"]
    assert picked([calls["AddmmBackward0"]], "module", "source") == [
        ("Linear_0", calls["aten::linear"]["source"])
    ]


# Rank 1 waits in `Lag` until rank 0 has begun its all-reduce, so it is always last.
DDP = """
    import os, select, time
    from pathlib import Path
    import opscope, torch, torch.distributed as dist
    from torch import nn
    from virtual_time import clock

    class Lag(nn.Module):
        def forward(self, x):
            if rank == 1:
                os.read(reader, 1)
                time.sleep(0.02)
                clock.advance(0.15)
            return x

    def wait_until_gloo_sleeps():
        # An all-reduce begins and ends on a thread of Gloo's, later than the loop can tell.
        others = [it for it in Path("/proc/self/task").iterdir() if it.name != str(os.getpid())]
        while any("(running)" in (thread / "status").read_text() for thread in others):
            select.select([], [], [], 0.001)

    def wake_rank_1():
        wait_until_gloo_sleeps()
        os.write(writer, b".")

    def wake_rank_1_after_backward(_):
        torch.autograd.Variable._execution_engine.queue_callback(wake_rank_1)

    torch.set_num_threads(1)
    torch.optim.SGD([torch.ones(1)]).step()  # Imports much, once for both.
    reader, writer = os.pipe()
    clock.share_with_children()
    child = os.fork()
    rank = int(child == 0)
    os.environ.update(RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
    dist.init_process_group("gloo", "file://" + os.path.abspath("store"), rank=rank, world_size=2)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(8, 8), Lag()))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def train(after_step=lambda: None):
        for _ in range(4):
            loss = model(torch.ones(2, 8)).sum()
            if rank == 0:
                loss.register_hook(wake_rank_1_after_backward)
            loss.backward()
            wait_until_gloo_sleeps()
            optimizer.step()
            after_step()

    with opscope.profile(f"native{rank}"):
        train()
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=3)
    save = torch.profiler.tensorboard_trace_handler("kineto", f"rank{rank}", use_gzip=True)
    with torch.profiler.profile(schedule=schedule, on_trace_ready=save, with_stack=True) as run:
        train(run.step)
    dist.barrier()
    os._exit(child and os.waitpid(child, 0)[1] != 0)
"""


def construct_times(source, target):
    """Copies Kineto's traces with what the virtual clock would have read: the events of all ranks
    keep their order, a microsecond apart, and 150 ms pass just before each sleep ends."""
    traces = {file.stem: parse(file) for file in Path(source).iterdir()}
    events = [it for trace in traces.values() for it in trace["traceEvents"] if "ts" in it]
    ends = [event["ts"] + event.get("dur", 0) for event in events]
    wakes = {it["ts"] + it["dur"] for it in events if it["name"] == "<built-in function sleep>"}
    now, new_times = 0, {}
    for time in sorted({*ends, *(event["ts"] for event in events)}):
        now += 150_000 if time in wakes else 1
        new_times[time] = now
    for event, end in zip(events, ends, strict=True):
        event["ts"] = new_times[event["ts"]]
        if "dur" in event:
            event["dur"] = new_times[end] - event["ts"]
    Path(target).mkdir()
    for name, trace in traces.items():
        Path(target, name).write_text(json.dumps(trace, default=float))


def test_the_slowed_rank_of_real_ddp_is_named_with_its_module(virtual_clock):
    check(sys.executable, script(DDP), env=virtual_clock)
    construct_times("kineto", "imported")
    for traces, module in ((["native0", "native1"], "1"), (["imported"], "Lag_0")):
        fast, slow = rows(traces, "ranks")
        assert picked([fast, slow], "rank", "straggler") == [(0, False), (1, True)]
        assert f"in module {module} (forward)" in slow["cause"]
        assert fast["wait_ns"] > 140e6 and slow["wait_ns"] < 10e6
        assert "gloo:all_reduce" in [each["name"] for each in slow["collectives"]]
        assert "straggler" in [row["kind"] for row in opscope.load(*traces).report().rows]
