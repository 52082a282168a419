"""Real jobs on Gloo that hang, and who is blamed."""

import socket
import sys
from pathlib import Path

import opscope
import pytest
from distributed_support import PROGRAM, eventually, finished, running
from support import cli

pytestmark = pytest.mark.any_torch


def verdicts():
    rows = opscope.load("trace").report("hang").rows
    assert all(row["culprit"] == (row["verdict"] not in (None, "waiting")) for row in rows)
    return [row["verdict"] for row in rows]


def states():
    return {row["state"] for row in opscope.load("trace").report("hang").rows}


@pytest.mark.filterwarnings("ignore:opscope")
def test_a_rank_that_never_arrives_is_named_while_the_job_runs_and_after_it_is_killed():
    expected = ["waiting", "never arrived", "waiting"]
    with running("never_arrives", 3, "--level", "modules"):
        eventually(lambda: Path("stuck").exists() and verdicts() == expected)
        assert states() == {"running"}
    eventually(lambda: states() == {"abrupt"})
    assert verdicts() == expected
    recording = opscope.load("trace")
    waiter, culprit, _ = recording.report("hang").rows
    assert "stuck_in_validation (ranks.py:" in culprit["stack"]
    assert (waiter["collective"], waiter["bytes"], waiter["waits_for"]) == ("all_reduce", 32, 1)
    assert waiter["sequence"] == culprit["sequence"] + 1
    assert "ranks 0, 2 " in str(recording.report("hang"))
    first = recording.report().rows[0]
    assert (first["kind"], first["subject"]) == ("hang", "1")
    assert opscope.load(recording.export("job.json")).report("hang").rows[1]["culprit"]


def test_a_job_that_torchrun_ends_after_a_timeout():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    result = cli("run", "-o", "trace", "--", *launcher, *address, PROGRAM, "times_out")
    assert "Rank 1 never arrived" in " ".join(result.stderr.split() + result.stdout.split())
    waiter, culprit = opscope.load("trace").report("hang").rows
    assert (waiter["collective_state"], waiter["culprit"]) == ("timed out", False)
    assert "stuck_in_validation" in culprit["stack"] and "work (ranks.py" in waiter["stack"]


@pytest.mark.parametrize(("scenario", "verdict"), [("dies", "died"), ("exits", "exited")])
def test_a_rank_that_has_gone(scenario, verdict):
    finished(scenario, 3, fails=True)
    assert verdicts() == ["waiting", verdict, "waiting"]


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("other_size", ["waiting", "other call", "waiting"]),
        ("other_kind", ["waiting", "other call", "waiting"]),
        ("other_order", ["other order", "other order"]),
        ("chain", ["waiting", "waiting", "never arrived"]),
    ],
)
def test_ranks_that_disagree_or_wait_across_groups(scenario, expected):
    with running(scenario, len(expected)):
        eventually(lambda: Path("store").exists())
        eventually(lambda: verdicts() == expected)
