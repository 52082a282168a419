"""Which steps were slow and why, and what the summary makes of it. Each cause is planted in a real
loop."""

import gc
import itertools
import random

import pytest
import torch
from support import Samples, Slow, alarms, causes, mlp, train, train_on
from torch import nn
from torch.utils.data import DataLoader
from virtual_time import clock


def on_call(number, action):
    calls = itertools.count()
    return lambda *_: action() if next(calls) == number else None


def loader(count, seconds):
    """Each sample takes `seconds(index)`."""
    return DataLoader(Samples(count, lambda index: clock.advance(seconds(index))))


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_module_that_grew_is_named(record, level, direction):
    culprit = Slow(**{direction: on_call(37, clock.taking(0.15))})
    with record(level=level) as run:
        train(nn.Sequential(mlp(), nn.Sequential(Slow(), culprit)), 60)
    assert causes(run) == {37: "1.1"}
    assert "Step 37" in alarms(run)["slow_steps"]["finding"]
    assert "1.1" in str(run.report("steps"))


def test_a_collection_is_named_and_not_charged_to_its_module(record, level):
    def collect_slowly():
        gc.callbacks.append(lambda phase, _: clock.advance(0.1 * (phase == "start")))
        gc.collect()
        gc.callbacks.pop()

    with record(level=level) as run:
        train(nn.Sequential(Slow(on_call(7, collect_slowly))), 20)
    assert causes(run) == {7: "gc"}
    assert "gc" in alarms(run)
    assert run.report("steps").rows[7]["gc_ns"] == pytest.approx(0.1e9, rel=0.01)
    assert run.report("modules", steps="7:8").rows[0]["forward_ns"] < 1e6


def test_a_slow_sample_is_named(record, level):
    with record(level=level) as run:
        train_on(mlp(), loader(20, lambda index: 0.1 * (index == 11)))
    assert causes(run) == {11: "data"}


def test_a_larger_input_is_named_among_lengths_that_always_vary(record, level):
    lengths = [2 + i for i in range(20)]
    lengths[13] = 4000
    model = mlp()
    model[0].register_forward_hook(lambda _, inputs, output: clock.advance(len(output) * 1e-5))
    with record(level=level) as run:
        train_on(model, [torch.ones(length, 4) for length in lengths])
    assert causes(run) == {13: "shape"}
    assert run.report("steps").rows[13]["inputs"] == "float32[4000, 4]"


def test_varying_lengths_do_not_hide_a_module(record):
    model = nn.Sequential(mlp(), Slow(on_call(5, clock.taking(0.1))))
    with record() as run:
        train_on(model, [torch.ones(2 + i, 4) for i in range(20)])
    assert causes(run) == {5: "1"}


def test_a_recompile_is_named_with_the_dimension_to_mark(record, level):
    def backend(graph, _):
        clock.advance(0.2)
        return graph

    torch.compiler.reset()
    compiled = torch.compile(lambda x: x.sin() * 2, dynamic=False, backend=backend)
    with record(level=level) as run:
        for step in range(12):
            compiled(torch.ones(2, 5 if step < 7 else 9))
            run.step()
    assert causes(run) == {7: "compile"}
    assert "mark_dynamic(x, 1)" in run.report().rows[0]["advice"]


def test_warm_up_is_set_apart(record):
    with record() as run:
        train(Slow(on_call(0, clock.taking(0.2))), 10)
    table = run.report("steps")
    assert [(row["warmup"], row["slow"]) for row in table.rows[:1]] == [(True, False)]
    assert table.facts["max_ns"] < 0.2e9 <= table.facts["warmup_ns"]


def test_a_long_run_finds_its_outliers_and_prints_briefly(record):
    with record(level="modules") as run:
        train(Slow(on_call(1234, clock.taking(0.1))), 2000)
    table = run.report("steps")
    assert len(table.rows) == 2000
    assert causes(run) == {1234: "Slow"}
    assert len(str(table).splitlines()) < 40


@pytest.mark.parametrize(
    ("usual_ms", "noise_ms", "worst_ms"),
    [
        pytest.param(2, 0.1, 10, id="less than 10 ms longer"),
        pytest.param(100, 1, 140, id="less than half as long again"),
        pytest.param(100, 40, 190, id="within the noise"),
    ],
)
def test_a_healthy_loop_raises_no_alarm(record, level, usual_ms, noise_ms, worst_ms):
    """It warms up, loads its data, and has one step that is longer than the others."""
    noise = random.Random(0)
    steps_ms = [usual_ms + noise.uniform(-noise_ms, noise_ms) for _ in range(40)]
    steps_ms[0], steps_ms[25] = 20 * usual_ms, worst_ms
    durations = iter(steps_ms)
    model = nn.Sequential(mlp(), Slow(lambda: clock.advance(next(durations) / 1e3)))
    with record(level=level, memory=True) as run:
        train_on(model, loader(40, lambda _: 0.05 * usual_ms / 1e3))
    assert run.report("steps").rows[25]["wall_ns"] > worst_ms * 1e6
    assert causes(run) == {}
    assert alarms(run) == {}


@pytest.mark.parametrize("preempted", [False, True])
def test_a_step_that_the_machine_held_up_is_not_the_programs_fault(record, preempted):
    model = Slow(clock.taking(0.02))
    model.register_forward_pre_hook(on_call(16, clock.taking(0.1, preempted=preempted)))
    with record() as run:
        train(model, 20)
    assert causes(run) == ({} if preempted else {16: "Slow"})
    assert run.report("steps").rows[16]["preempted_ns"] == pytest.approx(0.1e9 * preempted, abs=1e5)


def index_after(seconds, index):
    clock.advance(seconds)
    return index


class LateIndex:
    """A worker unpickles it before its fetch begins, and is idle for `seconds` in doing so."""

    def __init__(self, seconds, index):
        self.arguments = (seconds, index)

    def __reduce__(self):
        return index_after, self.arguments


def loader_with_workers(loop_waits, worker_idles):
    """Each process has a clock of its own. A sample takes 10 ms of its worker's."""

    def indices():
        for index in range(40):
            clock.advance(loop_waits)
            yield LateIndex(worker_idles, index)

    return DataLoader(Samples(40, clock.taking(0.01)), sampler=indices(), num_workers=2)


def test_an_input_bound_loop_without_workers_is_told_to_use_some(record):
    with record() as run:
        train_on(Slow(clock.taking(0.01)), loader(30, lambda _: 0.03))
    facts = run.report("steps").facts
    assert facts["data_share"] == pytest.approx(0.75, abs=0.02)
    assert (facts["workers"], facts["worker_busy_share"]) == (0, None)
    assert "num_workers" in alarms(run)["data"]["advice"]


@pytest.mark.parametrize(
    ("idle", "busy_share", "advice"), [(0, 1, "num_workers"), (0.03, 0.25, "prefetch_factor")]
)
def test_an_input_bound_loop_says_how_busy_its_workers_were(record, idle, busy_share, advice):
    with record() as run:
        train_on(mlp(), loader_with_workers(loop_waits=0.01, worker_idles=idle))
    facts = run.report("steps").facts
    assert (facts["workers"], facts["data_share"] > 0.9) == (2, True)
    assert facts["worker_busy_share"] == pytest.approx(busy_share, abs=0.02)
    assert advice in alarms(run)["data"]["advice"]


def test_workers_that_keep_up_raise_no_alarm(record):
    with record() as run:
        train_on(Slow(clock.taking(0.02)), loader_with_workers(loop_waits=0, worker_idles=0.03))
    assert alarms(run) == {}
    assert run.report("steps").facts["worker_busy_share"] == pytest.approx(0.25, abs=0.02)


def test_the_summary_has_at_most_five_findings_by_their_saving(record):
    kept = []
    model = nn.Sequential(
        Slow(on_call(5, clock.taking(0.1))), Slow(lambda: kept.append(torch.ones(99999)))
    )
    with record(memory=True) as run:
        train_on(model, loader(20, lambda _: 0.02))
    rows = run.report().rows
    assert len(rows) <= 5
    assert [row["kind"] for row in rows[:3]] == ["data", "slow_steps", "leak"] == list(alarms(run))
    assert rows[0]["saving_ns"] > rows[1]["saving_ns"] == pytest.approx(0.1e9 / 19, rel=0.01)
    assert all(row["advice"] for row in rows)


def test_a_wait_for_a_core_as_a_step_ends_is_in_the_step_that_it_made_longer(record):
    model = Slow(clock.taking(0.002))
    model.register_forward_pre_hook(on_call(16, lambda *_: clock.end_time_slice(0.1)))
    with record() as run:
        train(model, 30)
    (row,) = (it for it in run.report("steps").rows if it["wall_ns"] > 0.1e9)
    assert row["preempted_ns"] == pytest.approx(0.1e9, abs=1e5)
    assert causes(run) == {}
