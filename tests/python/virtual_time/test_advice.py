"""The order of findings, their savings, and the loop that needs none."""

import gc
import re

import opscope
import pytest
import torch
from support import Samples, Slow, train, train_on
from torch import nn
from torch.utils.data import DataLoader
from virtual_time import clock

MS = 1_000_000


def block(seconds):
    parts = nn.Sequential()
    parts.add_module("attn", Slow(clock.taking(0.002)))
    parts.add_module("mlp", Slow(clock.taking(seconds)))
    return parts


def transformer(*seconds):
    model = nn.Sequential()
    model.add_module("h", nn.Sequential(*map(block, seconds)))
    model.add_module("head", Slow(clock.taking(0.008)))
    return model


def test_a_healthy_loop_is_told_so_and_its_repeated_layers_count_together(record):
    with record() as run:
        train(transformer(*[0.005] * 4), 10)
    summary = run.report()
    assert summary.facts["healthy"] and "forward 9" in summary.facts["verdict"]
    assert "The loop looks healthy" in str(summary)
    assert [row["saving_ns"] for row in summary.rows] == [None, None]
    module = summary.rows[0]
    assert "Module h.[0-3].mlp " in module["finding"] and module["subject"] == "h.0.mlp"
    assert module["share"] == pytest.approx(20 / 36, abs=0.01)


def test_a_layer_that_stands_out_is_not_folded(record):
    with record() as run:
        train(transformer(0.002, 0.002, 0.02, 0.002), 10)
    assert "Module h.2.mlp " in run.report().rows[0]["finding"]
    assert "h.[0-1,3].mlp" in str(run.report())


def test_a_finding_and_the_table_under_it_have_one_share(record):
    library = torch.library.Library("advice", "DEF")
    library.define("slow(Tensor x) -> Tensor")
    library.impl("slow", lambda x: clock.advance(0.003) or x.clone(), "CPU")
    model = Slow(lambda: (torch.ops.advice.slow(torch.ones(1)), clock.advance(0.002)))
    with record() as run:
        train(model, 10, clock.taking(0.005))
    text = str(run.report())
    for kind, row, share in (("operator", "advice::slow", 0.3), ("module", "Slow", 0.5)):
        (finding,) = (it for it in run.report().rows if it["kind"] == kind)
        assert finding["share"] == pytest.approx(share, abs=0.01)
        assert re.search(rf"^{row} .* {finding['share']:.1%}", text, re.M)


@pytest.mark.parametrize(("load_ms", "workers", "saving_ms"), [(6, 1, 5.3), (30, 3, 29.3)])
def test_a_loader_is_given_the_workers_that_hide_its_time(record, load_ms, workers, saving_ms):
    with record(python_rate=0) as run:
        loader = DataLoader(Samples(12, clock.taking(load_ms / 1000)))
        train_on(Slow(clock.taking(0.01)), loader)
    first = run.report().rows[0]
    assert (first["kind"], first["fix"]) == ("data", f"DataLoader(..., num_workers={workers})")
    assert first["saving_ns"] == pytest.approx(saving_ms * MS, rel=0.02)
    assert first["source"].startswith(__file__)
    assert run.report().facts["healthy"] is False


def test_a_loader_that_costs_less_than_a_worker_gets_none(record):
    with record(python_rate=0) as run:
        train_on(Slow(clock.taking(0.01)), DataLoader(Samples(12, clock.taking(0.0005))))
    assert run.report().facts["healthy"]


@pytest.mark.parametrize("options", [{}, {"every": 4}])
@pytest.mark.parametrize(("gc_ms", "order"), [(20, ["gc", "data"]), (5, ["data", "gc"])])
def test_findings_are_ordered_by_their_saving(record, gc_ms, order, options):
    def slow_collection(phase, _):
        clock.advance(gc_ms / 1000 * (phase == "start"))

    gc.disable()
    with record(python_rate=0, **options) as run:
        gc.callbacks.append(slow_collection)
        model = Slow(lambda: (clock.advance(0.03), gc.collect(0)))
        train_on(model, DataLoader(Samples(12, clock.taking(0.01))))
        gc.callbacks.remove(slow_collection)
    gc.enable()
    rows = run.report().rows
    assert [row["kind"] for row in rows[:3]] == [*order, "module"]
    assert rows[order.index("gc")]["saving_ns"] == pytest.approx(gc_ms * MS, rel=0.01)


def test_a_script_without_steps_has_no_verdict(record):
    with record() as run:
        torch.ones(4).sum()
    assert opscope.load(run.path).report().facts["healthy"] is None


@pytest.mark.parametrize("preempted_seconds", [0, 0.002, 0.008])
def test_dispatch_has_the_same_share_on_a_busy_machine(record, preempted_seconds):
    model = nn.Sequential(
        Slow(clock.taking(preempted_seconds, preempted=True)),
        Slow(clock.taking(0.01)),  # Too long to be dispatch.
        *(Slow(clock.taking(0.0001)) for _ in range(100)),
    )
    with record() as run, torch.no_grad():
        for _ in range(12):
            model(torch.ones(4))
    (finding,) = (row for row in run.report().rows if row["kind"] == "tiny_operators")
    assert finding["share"] == pytest.approx(0.5, abs=0.02)


def record_dispatch_on_a_slow_file_system(record, **options):
    model = nn.Sequential(*(nn.Identity() for _ in range(10)), Slow(clock.taking(0.0001)))
    model = nn.Sequential(*[model] * 20)
    with record(**options) as run, torch.no_grad(), clock.slow_file_system(1):
        for _ in range(100):
            model(torch.ones(4))
    (finding,) = (row for row in run.report().rows if row["kind"] == "tiny_operators")
    return run, finding


def test_a_slow_file_system_does_not_hide_dispatch(record):
    run, finding = record_dispatch_on_a_slow_file_system(record, python_rate=0)
    assert sum(row["recorder_ns"] > 1e9 for row in run.report("steps", steps="5:").rows) > 1
    assert finding["share"] > 0.8


def test_nor_does_it_while_another_thread_prepares_the_chunks(record):
    assert record_dispatch_on_a_slow_file_system(record)[1]["share"] > 0.8
