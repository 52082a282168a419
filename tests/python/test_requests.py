"""Steps that several threads take at once, and scopes around coroutines and generators."""

import asyncio
import inspect
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import opscope
import pytest
import torch
from support import Delay, cli_json, modules
from torch import nn


class Waiting(nn.Module):
    def forward(self, x, wait):
        wait()
        return x + 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("manual", [False, True])
def test_each_request_runs_from_its_own_start_to_its_own_end(record, seed, manual):
    choose = random.Random(seed)
    delays = [Delay(choose.uniform(0.001, 0.01)) for _ in range(40)]
    model, together, outer_ns = Waiting(), threading.Barrier(4), {}

    def serve(number):
        if number < 4:
            together.wait()
        time.sleep(0.002)  # The thread is idle.
        start = time.perf_counter_ns()
        model(torch.empty(number + 1), delays[number])
        if manual:
            run.step()
        outer_ns[number] = time.perf_counter_ns() - start

    with record() as run, ThreadPoolExecutor(4) as pool:
        if manual:
            run.step()
        list(pool.map(serve, range(40)))
    table = run.report("steps")
    rows = [row for row in table.rows if row["inputs"]]
    assert [row["step"] - manual for row in rows] == list(range(40))
    for row in rows:
        number = int(row["inputs"].removeprefix("float32[")[:-1]) - 1
        assert delays[number].ns * 0.999 <= row["forward_ns"] <= row["wall_ns"]
        assert row["wall_ns"] <= outer_ns[number] * 1.001
    assert table.facts["concurrent"]
    assert modules(run, steps="7:9")[""]["calls"] == 2
    run.export("copy.json")
    for view in ("steps", "modules"):
        assert cli_json("copy.json", "--view", view) == cli_json(run.path, "--view", view)


def test_a_long_request_holds_nothing_of_those_that_pass_it(record):
    model, started, others_are_done = Waiting(), threading.Event(), threading.Event()

    def hold():
        started.set()
        others_are_done.wait()

    with record() as run:
        long = threading.Thread(target=model, args=(torch.ones(9), hold))
        long.start()
        started.wait()
        for _ in range(5):
            model(torch.ones(1), Delay(0.002))
        others_are_done.set()
        long.join()
    *short, last = run.report("steps").rows
    assert (len(short), last["inputs"]) == (5, "float32[9]")
    assert last["wall_ns"] > sum(row["wall_ns"] for row in short)
    assert modules(run, steps="5:6")[""]["calls"] == 1
    assert run.report().wall_ns >= last["wall_ns"]


def totals(recording):
    return {row["name"]: (row["calls"], row["total_ns"]) for row in recording.report("ops").rows}


def test_a_scope_times_each_run_of_a_coroutine(record):
    @opscope.scope("serve")
    async def serve(number):
        await asyncio.sleep(0.02)
        return number

    async def serve_all():
        return await asyncio.gather(*map(serve, range(3)))

    with record() as run:
        assert asyncio.run(serve_all()) == [0, 1, 2]
    count, ns = totals(run)["serve"]
    assert (count, inspect.iscoroutinefunction(serve)) == (3, True)
    assert ns >= 3 * 0.0199e9


def test_a_scope_times_a_generator_but_not_its_consumer(record, timed):
    producing, consuming = Delay(0.02), Delay(0.05)

    @opscope.scope("produce")
    def produce():
        for number in range(2):
            producing()
            yield number

    with record() as run, timed(producing, consuming) as timer:
        for _ in produce():
            consuming()
    assert totals(run)["produce"][1] == timer.holding(producing)


def test_a_scope_leaves_a_generator_its_protocol(record):
    ended = []

    @opscope.scope("echo")
    def echo():
        try:
            return (yield (yield 1))
        except KeyError:
            yield "caught"
        finally:
            ended.append(True)

    @opscope.scope("stream")
    async def stream():
        yield (yield 1)

    async def talk():
        items = stream()
        return [await anext(items), await items.asend(2), await items.aclose()]

    with record() as run:
        first, second = echo(), echo()
        assert [next(first), first.send(2)] == [1, 2]
        with pytest.raises(StopIteration, match="3"):
            first.send(3)
        assert [next(second), second.throw(KeyError()), second.close()] == [1, "caught", None]
        assert asyncio.run(talk()) == [1, 2, None]
    assert (ended, run.report().lost) == ([True, True], {})
    assert {"echo", "stream"} <= set(totals(run))
