"""With a budget, every step has its phases and some have modules and operators."""

import gc
import socket
import threading
import time

import opscope
import pytest
import torch
from kinds_support import LanguageModel, generate
from support import Samples, calls, cli, mlp, modules, one_line, script, train, train_on

TIGHT = 0.5


def detailed(run, **query):
    return [row["step"] for row in run.report("steps", **query).rows if row["level"] != "steps"]


@pytest.mark.parametrize("level", ["modules", "ops", "shapes"])
def test_calls_scale_to_those_of_a_whole_recording(record, level):
    def recorded(**options):
        model = mlp()
        with record(level=level, **options) as run:
            train(model, 2000)
        return run

    run, whole = recorded(budget=TIGHT), recorded()
    assert 4 <= len(detailed(run)) < 600
    assert calls(run) == calls(whole)
    assert {path: row["calls"] for path, row in modules(run).items()} == {
        path: row["calls"] for path, row in modules(whole).items()
    }
    table = run.report("modules")
    assert table.facts["total_ns"] == pytest.approx(table.wall_ns, rel=0.02)
    assert (table.steps, table.lost) == (2000, {})
    assert f"rest on {len(detailed(run))} of these 2,000 steps" in table.warnings[0]
    for row in run.report("steps").rows:
        assert min(row["forward_ns"], row["backward_ns"], row["optimizer_ns"]) > 0
        assert (row["kind"], row["inputs"]) == ("train", "float32[2, 4]")
    again = opscope.load(run.export("t.json"))
    for view in ("modules", "ops", "steps", "summary"):
        assert again.report(view).rows == run.report(view).rows


def test_a_large_budget_records_every_step(record):
    model = torch.nn.Linear(4, 4).requires_grad_(False)
    with record(budget=100) as run:
        for _ in range(50):
            time.sleep(0.001)
            model(torch.ones(4))
    assert (len(detailed(run)), run.report().warnings) == (50, [])


def test_a_step_without_detail_has_its_collection_and_its_wait_for_data(record):
    samples = Samples(1200, lambda index: index >= 1000 and gc.collect(0))
    with record(budget=0.01) as run:
        train_on(mlp(), torch.utils.data.DataLoader(samples, 2))
    rows = run.report("steps", steps="500:").rows
    assert "steps" in {row["level"] for row in rows}
    assert all(min(row["data_ns"], row["gc_ns"]) > 0 for row in rows)


def test_workers_follow_the_choice_of_steps(record):
    with record(budget=TIGHT) as run:
        train_on(mlp(), torch.utils.data.DataLoader(Samples(1200, id), 2, num_workers=1))
    table = run.report("steps")
    assert (len(table.rows), table.facts["workers"], table.lost) == (600, 1, {})


def test_generation_keeps_its_kinds(record):
    def kinds(**options):
        with record(**options) as run:
            for _ in range(30):
                generate(model, 5, 8)
        return [row["kind"] for row in run.report("steps").rows]

    model = LanguageModel().eval()
    assert kinds(budget=TIGHT) == kinds()


def test_requests_of_several_threads_are_all_there(record):
    def serve():
        for _ in range(300):
            model(torch.ones(4))

    model = mlp().requires_grad_(False)
    with record(budget=TIGHT) as run:
        threads = [threading.Thread(target=serve) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    table = run.report("steps")
    assert (len(table.rows), table.lost) == (900, {})


def test_detail_is_dropped_before_any_step(record):
    with record(budget=20, keep="512K", python_rate=0) as run:
        train(torch.nn.Sequential(*(mlp() for _ in range(3))), 3000)
    assert next(run.path.iterdir()).stat().st_size <= 512 << 10
    table = run.report("steps")
    assert [row["step"] for row in table.rows] == list(range(3000))
    assert all(row["forward_ns"] > 0 and row["backward_ns"] > 0 for row in table.rows)
    assert detailed(run)[0] > 1000
    assert set(table.lost) == {"dropped_chunks"}
    assert "dropped the modules, operators and samples of its first" in table.warnings[0]
    assert modules(run)["0"]["calls"] == 3000


def test_the_oldest_steps_go_last_and_the_newest_keep_their_detail(record):
    with record(budget=5, keep="128K", python_rate=0) as run:
        train(mlp(), 6000)
    assert next(run.path.iterdir()).stat().st_size <= 128 << 10
    numbers = [row["step"] for row in run.report("steps").rows]
    assert numbers == list(range(numbers[0], 6000))
    assert 1000 < len(numbers) < 6000
    assert detailed(run)


def test_a_long_recording_is_reported_from_a_part_of_its_detail(record):
    model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(100))).requires_grad_(False)
    steps = 0
    with record(budget=100) as run:
        # A faster machine writes shorter times, so the size is not known from the steps.
        while sum(file.stat().st_size for file in run.path.iterdir()) < 20 << 20:
            for _ in range(100):
                model(torch.ones(1, 2))
            steps += 100
    table = run.report("ops")
    assert len(detailed(run)) == pytest.approx(steps / 2, rel=0.2)
    assert (table.steps, table.lost) == (steps, {})
    assert calls(run)["aten::addmm"] == 100 * steps
    assert len(detailed(run, steps="300:400")) == 100


@pytest.mark.any_torch
def test_a_straggler_is_found_in_the_steps_that_have_detail():
    source = """
        import gc, time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        layer = torch.nn.Linear(2, 2)
        layer.register_forward_hook(lambda *_: time.sleep(0.02 * dist.get_rank()))
        model = torch.nn.parallel.DistributedDataParallel(layer)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for _ in range(60):
            model(torch.ones(2)).sum().backward()
            optimizer.step()
        del model
        gc.collect()
        dist.destroy_process_group()
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    result = cli(
        *("run", "-o", "trace", "--budget", 0.02, "-m", "torch.distributed.run"),
        *("--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port),
        script(source),
        env={"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert result.returncode == 0, result.stderr
    assert "The straggler is rank 1" in one_line(result.stderr)


def test_a_killed_job_keeps_its_steps():
    source = """
        import os, torch
        model = torch.nn.Linear(2, 2).requires_grad_(False)
        for _ in range(3000):
            model(torch.ones(2))
        os.kill(os.getpid(), 9)
    """
    result = cli("run", "-o", "trace", "--budget", "1%", script(source))
    assert "ended abruptly in step 3000" in one_line(result.stderr)
    assert modules(opscope.load("trace"))[""]["calls"] == 3000


@pytest.mark.any_torch
@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"budget": it}, "not a percentage") for it in (0, -1, 101, "low", float("nan"), True)),
        ({"budget": 1, "every": 10}, "give one of them"),
        ({"budget": 1, "memory": True}, "give one of them"),
    ],
)
def test_a_wrong_budget_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        opscope.profile(**options)
