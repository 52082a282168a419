"""Children, DataLoader workers and ranks."""

import socket
import sys

import opscope
import pytest
from support import OUTSIDE, calls, cli, execute, modules, script


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_and_children_record_under_their_own_pid_and_role(method):
    result = execute(
        sys.executable,
        script(f"""
        import multiprocessing, torch, opscope

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 6
            def __getitem__(self, index):
                return torch.nn.Tanh()(torch.ones(2))

        def child():
            torch.ones(1).cos()

        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            with opscope.profile("trace"):
                loader = torch.utils.data.DataLoader
                list(loader(Data(), num_workers=2, multiprocessing_context=context))
                process = context.Process(target=child)
                process.start()
                process.join()
                print(process.pid)
    """),
    )
    assert result.returncode == 0, result.stderr
    recording = opscope.load("trace")
    rows = recording.report("processes").rows
    busy = sorted((row["role"], row["state"]) for row in rows if row["operators"])
    assert busy == [(role, "stopped") for role in ("child", *["dataloader worker"] * 2, "main")]
    assert int(result.stdout) in {row["pid"] for row in rows if row["role"] == "child"}
    assert (calls(recording)["aten::tanh"], calls(recording)["aten::cos"]) == (6, 1)
    assert (recording.report().steps, recording.report().warnings) == (0, [])


def test_a_worker_follows_its_parents_window():
    result = cli(
        "run",
        "-o",
        "trace",
        "--steps",
        "2:4",
        script("""
        import multiprocessing, torch, opscope

        def serve(line):
            for step in iter(line.recv, None):
                with opscope.scope(f"batch {step}"):
                    torch.ones(1).cos()
                line.send(step)

        ours, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(target=serve, args=(theirs,)).start()
        model = torch.nn.ReLU()
        for step in range(6):
            ours.send(step)
            ours.recv()
            model(torch.ones(1))
        ours.send(None)
    """),
    )
    assert result.returncode == 0, result.stderr
    recording = opscope.load("trace")
    assert sorted(name for name in calls(recording) if "batch" in name) == ["batch 2", "batch 3"]
    assert (calls(recording)["aten::cos"], calls(recording, steps="3:4")["aten::cos"]) == (2, 1)


def test_forking_while_another_thread_starts_and_stops_never_hangs():
    result = execute(
        sys.executable,
        script("""
        import os, signal, threading, torch, opscope
        x, done = torch.ones(1), threading.Event()
        folder = os.path.abspath("toggled")  # getcwd in a tight loop starves others of the GIL.
        def toggle():
            while not done.is_set():
                with opscope.profile(folder, force=True):
                    pass
        with opscope.profile("first"):
            x.cos()
        threading.Thread(target=toggle).start()
        statuses = set()
        for _ in range(60):
            if (pid := os.fork()) == 0:
                signal.alarm(20)
                x.cos()
                os._exit(0)
            statuses.add(os.waitpid(pid, 0)[1])
        done.set()
        print(statuses)
    """),
    )
    assert (result.returncode, result.stdout) == (0, "{0}\n"), result.stderr


def test_torchrun_records_each_rank_under_the_users_names():
    script("""
        import collections, gc, torch
        torch.distributed.init_process_group("gloo")
        layers = collections.OrderedDict(hidden=torch.nn.Linear(4, 4), out=torch.nn.Linear(4, 1))
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(layers))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(5):
            model(torch.ones(2, 4)).sum().backward()
            optimizer.step()
        del model  # It keeps Gloo's threads alive, and they may abort the process at its exit.
        gc.collect()
        torch.distributed.destroy_process_group()
    """)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    result = cli(
        *(
            "run",
            "-o",
            "trace",
            "--steps",
            "1:4",
            "--",
            sys.executable,
            "-m",
            "torch.distributed.run",
        ),
        *("--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port", port, "train.py"),
        env={"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert result.returncode == 0, result.stderr
    recording = opscope.load("trace")
    ranks = {row["rank"]: row["steps"] for row in recording.report("processes").rows}
    assert (ranks[0], ranks[1]) == (3, 3)
    rows = modules(recording)
    assert {path: row["calls"] for path, row in rows.items()} == {
        "": 6,
        "hidden": 6,
        "out": 6,
        OUTSIDE: 0,
    }
    assert rows[""]["root"] == "Sequential"
    assert rows["hidden"]["backward_ns"] > 0
    assert calls(recording)["gloo:all_reduce"] == 6
    assert (recording.report().warnings, recording.report().lost) == ([], {})
