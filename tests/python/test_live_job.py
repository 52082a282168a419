"""`opscope set` and `opscope top`, on a job of two ranks."""

import re
from pathlib import Path

import opscope
import pytest
from distributed_support import eventually, running
from support import cli, mlp, train

pytestmark = pytest.mark.any_torch


def last_step():
    if len(list(Path("trace").glob("*.opscope"))) < 3:
        return 0
    return min(row["step"] for row in opscope.load("trace").report("hang").rows or [{"step": 0}])


def test_every_rank_changes_level_at_one_step_and_goes_back():
    with running("until_told", 2, "--level", "modules") as job:
        eventually(lambda: last_step() > 30)
        said = cli("set", "trace", "--level", "shapes", "--for", "5").stderr
        first, end = map(int, re.search(r"--steps (\d+):(\d+)", said).groups())
        eventually(lambda: last_step() > end + 30)
        frame = cli("top", "trace", "--once").stdout
        Path("stop").touch()
        assert job.wait(120) == 0
    recording = opscope.load("trace")
    steps = recording.report("steps").rows
    raised = [(row["rank"], row["step"]) for row in steps if row["level"] != "modules"]
    assert sorted(raised) == [(rank, step) for rank in (0, 1) for step in range(first, first + 5)]
    (call,) = (row for row in recording.report("calls").rows if row["name"] == "aten::linear")
    assert (call["calls"], call["args"]["weight"]) == (10, "float32[2, 2]")
    assert all(title in frame for title in ("Findings", "Latest steps", "Ranks", "Modules"))
    shown = re.findall(r"^(\d+) ", frame.split("Latest steps")[1].split("Ranks")[0], re.M)
    assert shown and min(map(int, shown)) > end
    assert cli("top", "trace").returncode == 0  # It ends with the job.
    refused = cli("set", "trace", "--level", "ops")
    assert refused.returncode == 1 and "no job is recording" in refused.stderr


def test_a_request_does_not_outlive_its_job():
    with opscope.profile("trace", level="modules"):
        assert cli("set", "trace", "--level", "ops").returncode == 0
    with opscope.profile("trace", level="modules", force=True) as run:
        train(mlp(), 6)
    assert {row["level"] for row in run.report("steps").rows} == {"modules"}
