"""Allocations that really fail, since no machine has a pebibyte, and kills by the real kernel."""

import os
import re
import signal
from pathlib import Path

import opscope
import pytest
import torch
from distributed_support import ONE_THREAD, PROGRAM, eventually
from support import OPSCOPE, Slow, cli, cli_json, execute, script, train
from torch import nn


def fail_in_call(number):
    calls = iter(range(100))
    return lambda: torch.empty(2**50 * (next(calls) == number), dtype=torch.uint8)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_summary_says_where_and_how_much(record, level, direction):
    model = nn.Sequential(Slow(), nn.Sequential(Slow(**{direction: fail_in_call(3)})))
    with record(level=level) as run, pytest.raises(RuntimeError, match="can't allocate"):
        train(model, 5)
    first = run.report().rows[0]
    assert (first["kind"], first["subject"], first["alarm"]) == ("out_of_memory", "1.0", True)
    assert "in step 3 of process" in first["finding"] and f"in {direction}" in first["finding"]
    assert "a request for 1024 TiB" in first["finding"]
    assert opscope.load(run.export("trace.json")).report().rows[0] == first


def test_with_memory_it_says_who_held_what(record):
    with record(memory=True) as run, pytest.raises(RuntimeError, match="can't allocate"):
        model = nn.Sequential(nn.Linear(512, 512, bias=False), nn.Identity())
        fail = fail_in_call(2)
        model[1].register_forward_hook(lambda _, inputs, output: output.add_(fail().sum()))
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(3):
            model(torch.ones(1536, 512)).sum().backward()
            optimizer.step()
    held = "parameters 1.00 MiB, gradients 1.00 MiB, optimizer state 2.00 MiB, activations 3.00 MiB"
    assert held in run.report().rows[0]["finding"]


def test_an_error_that_ends_the_program_outside_any_module_is_found():
    program = script("import torch; torch.empty(2**50, dtype=torch.uint8)")
    assert cli("run", "-o", "trace", program).returncode == 1
    assert cli_json("trace")["rows"][0]["kind"] == "out_of_memory"


def test_other_errors_and_one_that_the_program_gets_over_raise_no_alarm(record):
    model = Slow(fail_in_call(0))
    with record() as run:
        with pytest.raises(RuntimeError, match="can't allocate"):
            model(torch.ones(4))
        with pytest.raises(RuntimeError, match="must match"):
            model(torch.ones(5))
        train(model, 3)
    (found,) = (row for row in run.report().rows if row["kind"] == "out_of_memory")
    assert not found["alarm"] and "went on" in found["finding"]


@pytest.fixture
def run_in_a_gibibyte():
    """`opscope run` in a new cgroup inside this process's own."""
    own = re.search(r":memory:(.*)", Path("/proc/self/cgroup").read_text())
    if not own or not os.access(f"/sys/fs/cgroup/memory{own[1]}", os.W_OK):
        pytest.skip("It needs the right to make a memory cgroup of version 1.")
    cgroup = Path(f"/sys/fs/cgroup/memory{own[1]}/opscope-test-{os.getpid()}")
    cgroup.mkdir()
    (cgroup / "memory.limit_in_bytes").write_text(str(2**30))
    (cgroup / "memory.swappiness").write_text("0")
    enter = ("sh", "-c", 'echo $$ >"$0" && exec "$@"', cgroup / "cgroup.procs")
    yield lambda *words: execute(*enter, OPSCOPE, "run", "-o", "trace", *words, env=ONE_THREAD)
    eventually(lambda: not (cgroup / "cgroup.procs").read_text())
    cgroup.rmdir()


@pytest.mark.any_torch
def test_the_rank_that_the_kernel_kills_is_named(run_in_a_gibibyte):
    done = run_in_a_gibibyte("--memory", PROGRAM, "fills_memory", 3)
    assert "1. The kernel killed a process for lack of memory" in done.stderr
    recording = opscope.load("trace")
    first = recording.report().rows[0]
    assert (first["kind"], first["alarm"]) == ("out_of_memory", True)
    assert re.search(
        r"in step 3 of process \d+ \(rank 1\), in forward of module \S*ConstantPad1d\S*, "
        r"inside aten::pad, after a request for 2.00 GiB. Tensors held 2.00 GiB",
        first["finding"],
    )
    assert opscope.load(recording.export("trace.json")).report().rows[0] == first


@pytest.mark.any_torch
def test_a_kill_from_elsewhere_is_not_put_down_to_memory(run_in_a_gibibyte):
    program = script("import os, torch; torch.nn.ReLU()(torch.ones(1)); os.kill(os.getpid(), 9)")
    assert run_in_a_gibibyte(program).returncode == -signal.SIGKILL
    assert "out_of_memory" not in {row["kind"] for row in cli_json("trace")["rows"]}
