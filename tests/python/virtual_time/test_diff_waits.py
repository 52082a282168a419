"""diff tells waits for a core from changes of the code."""

import random

import opscope
import pytest
import torch
from support import Samples, Slow, cli, train, train_on
from torch import nn
from torch.utils.data import DataLoader
from virtual_time import clock
from virtual_time.diffs import changes

SLICE = 4e-3


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)


@pytest.fixture
def recorded(record, two_threads):
    """Beside a neighbour, a layer may wait for a core, or spin while another thread waits."""

    def run_with(seconds, busy_seed=None, **options):
        chance = random.Random(busy_seed)
        # Some layers wait much more often than their time accounts for.
        odds = [chance.uniform(0.1, 0.7) * (busy_seed is not None) for _ in seconds]

        def work(layer):
            clock.advance(seconds[layer])
            if chance.random() < odds[layer]:
                clock.advance(SLICE, preempted=True)
                clock.advance(SLICE * chance.randint(0, 3))

        model = nn.Sequential(*(Slow(lambda i=i: work(i)) for i in range(len(seconds))))
        with record(**{"level": "modules", **options}) as run:
            train(model, 40)
        return run.path

    return run_with


@pytest.mark.parametrize("seed", range(5))
def test_threads_that_hold_each_other_up_are_no_change_and_hide_none(recorded, seed):
    seconds = [1e-3] * 10
    alone, shared = recorded(seconds), recorded(seconds, seed)
    assert changes(alone, shared) == changes(shared, alone) == {}
    assert opscope.diff(alone, shared).facts["after_step_ns"] == pytest.approx(1e7, rel=0.05)

    doubled = recorded([2e-3] * 10, seed + 10)
    for before in (alone, shared):
        assert opscope.diff(before, doubled).facts["slowdown"] == pytest.approx(1, rel=0.1)
    seconds[seed] += 1.5e-3
    assert changes(alone, recorded(seconds, seed)) == pytest.approx({str(seed): 1.5e6}, rel=0.05)


def test_the_report_says_which_statistic_it_used(recorded, level):
    alone, shared = recorded([1e-3] * 4, level=level), recorded([1e-3] * 4, 0, level=level)
    assert opscope.diff(alone, alone).facts["statistic"] == "median"
    assert opscope.diff(shared, alone).facts["statistic"] == "fastest"
    result = cli("diff", alone, shared, "--fail-over", "0")
    assert result.returncode == 0
    assert "After: a thread was preempted for" in result.stdout
    assert "Before: a thread" not in result.stdout


def test_a_part_too_long_to_escape_preemption_loses_its_share(record, two_threads):
    def recorded(seconds, is_shared):
        def work():
            clock.advance(seconds)
            clock.advance(seconds * is_shared, preempted=True)

        with record(level="modules") as run:
            train(nn.Sequential(Slow(work)), 20)
        return run.path

    alone = recorded(0.1, False)
    assert changes(alone, recorded(0.1, True)) == {}
    assert changes(alone, recorded(0.2, True)) == pytest.approx({"0": 1e8}, rel=0.05)


def test_a_layer_that_some_steps_skip_still_counts(record, two_threads):
    def recorded(seconds):
        model = nn.Sequential(
            Slow(clock.taking(SLICE, preempted=True)), Slow(clock.taking(seconds))
        )
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        model.forward = lambda x, skips: model[0](x) if skips else model[1](model[0](x))
        with record(level="modules") as run:
            for step in range(40):
                model(torch.ones(2, 4), step % 4 == 0)
                optimizer.step()
        return run.path

    before, after = recorded(1e-3), recorded(3e-3)
    assert opscope.diff(before, after).facts["statistic"] == "fastest"
    assert changes(before, after) == pytest.approx({"1": 2e6}, rel=0.05)


def test_the_recorder_does_not_move_waits_to_the_ends_of_the_steps(record):
    def work():
        clock.advance(0.01)
        clock.advance(0.01, preempted=True)
        clock.end_time_slice(SLICE)

    with record(level="modules") as run:
        train(Slow(work), 40)
    clock.end_time_slice(0)
    steps = run.report("steps", steps="5:").rows
    assert [it["wall_ns"] for it in steps] == pytest.approx([2e7] * 35, rel=0.02)
    assert [it["preempted_ns"] for it in steps] == pytest.approx([1e7] * 35, rel=0.02)


def test_batches_that_were_fetched_ahead_do_not_hide_a_slower_loader(record, two_threads):
    def recorded(seconds):
        model = Slow(lambda: (clock.advance(0.01), clock.advance(0.003, preempted=True)))
        with record(level="modules") as run:
            train_on(model, DataLoader(Samples(40, lambda i: clock.advance(seconds * (i >= 8)))))
        return run.path

    table = opscope.diff(recorded(0), recorded(0.02))
    assert table.facts["statistic"] == "fastest"
    assert (table.rows[0]["name"], table.rows[0]["verdict"]) == ("(data loading)", "slower")
    assert table.facts["slowdown"] > 1
