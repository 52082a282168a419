"""What ends a step, and the windows that steps define."""

import gc

import opscope
import pytest
import torch
from support import calls, mlp, modules, train


def test_the_first_optimizer_to_step_counts(record):
    model = mlp()
    gc.unfreeze()
    second, first = (torch.optim.SGD(model[i].parameters(), lr=0.1) for i in (0, 2))
    with record() as run:
        for _ in range(3):
            model(torch.ones(4)).sum().backward()
            model(torch.ones(4))
            first.step()
            second.step()
            second.step()
    assert run.report().steps == 3
    assert modules(run, steps="1:2")[""]["calls"] == 2


def test_without_an_optimizer_root_calls_end_steps(record):
    model = mlp()
    with record() as run:
        for _ in range(5):
            model(torch.ones(4))
    assert run.report().steps == 5


def test_manual_steps_override_the_others(record):
    model = mlp()
    with record(steps=(1, 3)) as run:
        for number in range(4):
            with opscope.scope(f"step {number}"):
                train(model, 2)
            run.step()
    assert {name for name in calls(run) if name.startswith("step")} == {"step 1", "step 2"}
    assert (run.report().steps, modules(run)[""]["calls"]) == (2, 4)


@pytest.mark.parametrize("steps", ["2:5", (2, 5), range(2, 5)])
def test_only_the_window_is_recorded(record, steps):
    model = mlp()
    with record(steps=steps) as run:
        train(model, 200)
    assert (calls(run)["aten::relu"], run.report().steps, run.report().lost) == (3, 3, {})
    assert sum(file.stat().st_size for file in run.path.iterdir()) < 40_000


def test_a_window_that_never_opens_says_so(record):
    with record(steps="50:") as run:
        train(mlp(), 2)
    table = run.report("ops")
    assert table.rows == []
    assert "No recorded step" in table.warnings[0]


def test_every_samples_operators_and_keeps_modules(record):
    with record(every=4) as run:
        train(mlp(), 12)
    assert (calls(run)["aten::relu"], calls(run)["ReluBackward0"]) == (3, 12)
    assert modules(run)["1"]["calls"] == 12
    assert "one step of every 4: 3 of these 12 steps" in run.report().warnings[0]


def test_keep_bounds_the_file_and_holds_the_newest_steps(record):
    model = mlp()
    with record(keep="128K") as run:
        train(model, 1000)
        with opscope.scope("the end"):
            pass
    assert sum(file.stat().st_size for file in run.path.iterdir()) <= 128 * 1024
    table = run.report()
    assert 10 < table.steps < 1000
    assert table.lost["dropped_chunks"] > 0
    assert f"starts in step {999 - table.steps}" in table.warnings[0]
    assert calls(run)["the end"] == 1
    assert calls(run, steps="995:1000")["aten::relu"] == 5
    assert modules(run, steps="995:1000")["2"]["backward_ns"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": "all"}, "unknown level 'all'"),
        ({"steps": "5:5"}, "holds no step"),
        ({"steps": (-1, 3)}, "not a range"),
        ({"steps": 7}, "must be a range"),
        ({"every": 0}, "at least 1"),
        ({"keep": "lots"}, "not a size"),
        ({"keep": 10}, "at least 64K"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        opscope.profile(**options)
