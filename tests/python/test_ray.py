import json
import socket
import sys
from pathlib import Path

import pytest
from distributed_support import finished
from exporting import gpu_job, loopback_only
from support import OPSCOPE, cli, execute, mlp, train

pytestmark = pytest.mark.any_torch

# Compares every view over the program's own connection, which must stay open.
EVERY_VIEW = """
import sys, opscope, ray
ray.init(sys.argv[1], log_to_driver=False)
views = "summary modules ops steps calls compiles memory stalls gpu kernels ranks processes"
views += " roofline collectives hang critical-path"
for recording in opscope.load("job"), opscope.load(*sys.argv[2:]):
    for view in views.split():
        here, there = recording.report(view), recording.report(view, ray=sys.argv[1])
        assert (here.rows, here.lost, str(here)) == (there.rows, there.lost, str(there)), view
try:
    opscope.Recording("job/rank3.json").report(ray=sys.argv[1])
except opscope.TraceError as error:
    print("rank3.json" in str(error), ray.is_initialized())
"""


def test_reports_on_a_real_cluster_equal_local_ones(record):
    for rank in range(3):
        gpu_job(f"job/rank{rank}.json", rank=rank, slower_us=100 * rank)
    Path("job/rank3.json").write_text("no trace")
    native = list(map(str, finished("dies", 2, fails=True).path.glob("*.opscope")))
    for _ in range(2):
        with record() as run:
            train(mlp(), 3)
        native.append(str(run.path))
    options = ["--view", "ops", "--module", "", "--steps", "1:", "--sort", "calls"]
    reports = [["job", "--format", "json"], [*native, *options]]
    commands = [[OPSCOPE, "report", *words, "--ray", "ADDRESS"] for words in reports]
    commands.append([sys.executable, "-c", EVERY_VIEW, "ADDRESS", *native])
    cluster = Path(__file__).with_name("ray_cluster.py")
    done = execute(*loopback_only(), sys.executable, cluster, json.dumps(commands), timeout=900)
    assert done.returncode == 0, done.stderr
    *remote, every_view = json.loads(done.stdout.splitlines()[-1])
    local = [cli("report", *words) for words in reports]
    assert [it.returncode for it in local] == [0, 0]
    assert json.loads(local[0].stdout)["lost"]["unreadable_files"] == 1
    assert remote == [[it.returncode, it.stdout, it.stderr] for it in local]
    assert every_view[:2] == [0, "True True\n"], every_view[2]


def test_an_address_without_a_cluster_fails_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = cli("report", gpu_job(), "--ray", f"127.0.0.1:{closed.getsockname()[1]}")
    assert result.returncode == 1 and "cannot reach a Ray cluster" in result.stderr
