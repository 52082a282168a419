"""A folder belongs to one job, whose nodes and ranks may share it."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import opscope
import pytest
import torch
from support import OPSCOPE, calls, check, cli, execute, modules, script

pytestmark = pytest.mark.any_torch

WAIT = ["--", "sh", "-c", "echo; read line", "sh"]
RENDEZVOUS = "MASTER_ADDR=a MASTER_PORT=1 WORLD_SIZE=2"


def environment(text):
    return dict(word.split("=", 1) for word in text.split() if not word.startswith("-"))


def options(text):
    return [word for word in text.split() if word.startswith("-")]


@contextlib.contextmanager
def running(*command, env=None):
    """Until it has printed a line; it ends when it reads one."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env={**os.environ, **(env or {})}, **pipes) as process:
        assert process.stdout.readline()
        yield process
        process.communicate(b"\n", timeout=60)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_of_jobs_that_start_together_one_gets_the_folder(force):
    command = [OPSCOPE, "run", "-o", "trace", *force, *WAIT]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    jobs = [subprocess.Popen(command, **pipes) for _ in range(8)]
    assert sorted(job.stdout.readline() for job in jobs) == [b""] * 7 + [b"\n"]
    errors = [job.communicate(b"\n")[1] for job in jobs]
    assert sorted(job.returncode for job in jobs) == [0] + [1] * 7
    assert sum(b"trace is in use: process" in error for error in errors) == 7
    assert os.listdir("trace") == []


@pytest.mark.parametrize(
    ("first", "second", "is_shared"),
    [
        (f"{RENDEZVOUS} RANK=0", f"{RENDEZVOUS} RANK=1", True),
        (f"{RENDEZVOUS} RANK=0 MASTER_ADDR=localhost", f"{RENDEZVOUS} RANK=1", True),
        (f"{RENDEZVOUS} RANK=0", f"{RENDEZVOUS} RANK=0", False),
        (f"{RENDEZVOUS} RANK=0", f"{RENDEZVOUS} RANK=1 MASTER_PORT=2", False),
        (f"{RENDEZVOUS} RANK=0", f"{RENDEZVOUS} RANK=1 MASTER_ADDR=b", False),
        (f"{RENDEZVOUS} RANK=0", "", False),
        ("SLURM_JOB_ID=7 SLURM_PROCID=0", "SLURM_JOB_ID=7 SLURM_PROCID=1", True),
        ("SLURM_JOB_ID=7 SLURM_PROCID=0", "SLURM_JOB_ID=7 SLURM_PROCID=0", False),
        ("SLURM_JOB_ID=7 SLURM_PROCID=0", "SLURM_JOB_ID=8 SLURM_PROCID=1", False),
        ("--nnodes=2 --rdzv-id=x", "--nnodes=2 --rdzv_id=x", True),
        ("--nnodes=2 --rdzv-id=x", "--nnodes=2 --rdzv-id=y", False),
        ("--nnodes=1 --rdzv-id=x", "--nnodes=1 --rdzv-id=x", False),
        ("--num_machines=2 --machine_rank=0", "--num_machines=2 --machine_rank=1", True),
        ("--rank=8", "--rank=16", False),
        ("OPSCOPE_JOB=x", "OPSCOPE_JOB=x", True),
        ("OPSCOPE_JOB=x", "OPSCOPE_JOB=y", False),
    ],
)
def test_the_launchers_settings_say_which_commands_are_one_job(first, second, is_shared):
    with running(OPSCOPE, "run", "-o", "trace", *WAIT, *options(first), env=environment(first)):
        Path("trace/first.opscope").write_text("mine")
        command = ["run", "-o", "trace", "--force", "--", "true", *options(second)]
        result = cli(*command, env=environment(second))
    assert (result.returncode, "is in use" in result.stderr) == (1 - is_shared, not is_shared)
    assert os.listdir("trace") == ["first.opscope"]


def test_another_host_that_says_nothing_of_its_job_is_let_in_with_a_warning():
    elsewhere = ["unshare", "--uts", "sh", "-c", 'hostname other && exec "$@"', "sh"]
    if execute(*elsewhere, "true").returncode != 0:
        pytest.skip("giving a process another host name needs root")
    with running(OPSCOPE, "run", "-o", "trace", *WAIT):
        result = execute(*elsewhere, OPSCOPE, "run", "-o", "trace", "--", "true")
    assert (result.returncode, "is also recording into trace" in result.stderr) == (0, True)


@pytest.mark.parametrize("action", ["pass", "os.closerange(3, 4096)"])
def test_force_never_removes_a_running_jobs_trace(action):
    script(f"""
        import os, torch, opscope
        with opscope.profile("trace"):
            torch.ones(1).cos()
            {action}
            print(flush=True), input()
    """)
    with running(sys.executable, "train.py") as job:
        refused = cli("run", "-o", "trace", "--force", "--", "true")
        with pytest.raises(FileExistsError, match="in use"), opscope.profile("trace", force=True):
            pass
    assert (refused.returncode, f"process {job.pid}" in refused.stderr) == (1, True)
    assert calls(opscope.load("trace"))["aten::cos"] == 1


def test_a_killed_job_holds_no_claim():
    with running(OPSCOPE, "run", "-o", "trace", *WAIT) as job:
        job.kill()
    check(OPSCOPE, "run", "-o", "trace", "--", "true")
    assert os.listdir("trace") == []


def test_a_process_cannot_record_twice_into_a_folder_but_its_idle_workers_hold_none():
    loader = torch.utils.data.DataLoader(torch.ones(2), num_workers=1, persistent_workers=True)
    with opscope.profile("trace"):
        list(loader)
        with pytest.raises(FileExistsError, match="in use"), opscope.profile("trace", force=True):
            pass
    with opscope.profile("trace", force=True):
        pass
    assert len(os.listdir("trace")) == 1


def test_two_nodes_of_torchrun_share_a_folder():
    script("""
        import torch
        torch.distributed.init_process_group("gloo")
        torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))(torch.ones(2))
        torch.distributed.barrier()
    """)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    nodes = [
        subprocess.Popen(
            [OPSCOPE, "run", "-o", "trace", "--", *torchrun, "--node-rank", node, "train.py"],
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        )
        for node in "01"
    ]
    assert [node.wait(300) for node in nodes] == [0, 0]
    assert modules(opscope.load("trace"))[""]["calls"] == 2


def test_ranks_that_record_one_after_the_other_share_a_folder_and_replace_only_their_own():
    result = execute(
        sys.executable,
        script("""
        import os, torch, opscope
        def main(rank):
            store = f"file://{os.getcwd()}/store"
            torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
            for force, operator in ((False, torch.sin), (True, torch.cos)):
                for turn in range(2):
                    if turn == rank:
                        with opscope.profile("trace", force=force):
                            operator(torch.ones(1))
                    torch.distributed.barrier()
        if __name__ == "__main__":
            torch.multiprocessing.spawn(main, nprocs=2)
    """),
        env={"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert result.returncode == 0, result.stderr
    counts = calls(opscope.load("trace"))
    assert (counts.get("aten::sin"), counts["aten::cos"], len(os.listdir("trace"))) == (None, 2, 2)
