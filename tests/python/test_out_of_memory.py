"""Allocations that really fail, since no machine has a pebibyte."""

import opscope
import pytest
import torch
from support import Slow, cli, cli_json, script, train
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
