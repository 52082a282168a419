"""What a budget's sample says of the whole run. Times are planted, so that the answer is known."""

import itertools

import pytest
from support import Slow, alarms, causes, modules, train
from torch import nn
from virtual_time import clock


def test_shares_hold_for_periodic_work_and_a_slow_start(record):
    def periodic():
        step = next(steps)
        clock.advance(5 if step == 0 else 0.008 * (step % 4 == 0))

    steps = itertools.count()
    model = nn.Sequential(Slow(clock.taking(0.002), clock.taking(0.004)), Slow(periodic))
    with record(budget=0.25) as run:
        train(model, 4000)
    assert sum(row["level"] != "steps" for row in run.report("steps").rows) < 2000
    rows = modules(run)
    assert rows["0"]["forward_ns"] == pytest.approx(4000 * 2e6, rel=0.1)
    assert rows["0"]["backward_ns"] == pytest.approx(4000 * 4e6, rel=0.1)
    assert rows["1"]["forward_ns"] == pytest.approx(5e9 + 999 * 8e6, rel=0.1)
    assert "outside" not in {row["kind"] for row in run.report().rows}
    assert alarms(run) == {}


def test_a_slow_step_is_found_and_the_next_ones_have_detail_that_is_not_scaled(record):
    steps = itertools.count()
    model = nn.Sequential(
        Slow(clock.taking(0.002)), Slow(lambda: clock.advance(0.1 * (next(steps) in (300, 301))))
    )
    with record(budget=0.05) as run:
        train(model, 600)
    assert causes(run) == {300: "forward", 301: "forward"}
    assert {row["level"] for row in run.report("steps", steps="301:305").rows} == {"ops"}
    assert modules(run, steps="301:")["1"]["forward_ns"] == pytest.approx(0.1e9, rel=0.1)
