"""A report's memory follows its answer, not the count of steps or the depth of the modules."""

import csv
import json
import re
import sys
from pathlib import Path

import opscope
import pytest
import torch
from support import OPSCOPE, OUTSIDE, check, cli_json, modules
from torch import nn

pytestmark = pytest.mark.any_torch

STEPS = 100_000
# A table's row for each step takes over a kilobyte.
MOST_BYTES_A_STEP = 200

# A child's peak starts at its parent's size, so the parent must be small.
MEASURE = """
import resource, subprocess, sys
with open("output", "wb") as output:
    subprocess.run(sys.argv[1:], stdout=output, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def measure(*command):
    """The command's output and its peak memory in bytes."""
    peak = int(check(sys.executable, "-S", "-c", MEASURE, *command))
    return Path("output").read_text(), peak


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long") / "trace"
    model, x = nn.ReLU(), torch.ones(1, 2)
    with opscope.profile(folder, memory=True):
        for _ in range(STEPS):
            model(x)
    return folder


def output_in_little_memory(*command):
    """Against the same command on a few steps."""
    _, baseline = measure(*command, "--steps", ":100")
    output, peak = measure(*command)
    assert peak - baseline < STEPS * MOST_BYTES_A_STEP
    return output


def test_text_shows_the_last_steps_of_a_long_run(long_run):
    text = output_in_little_memory(OPSCOPE, "report", long_run, "--view", "steps")
    shown = [
        int(number) for number in re.findall(r"^(\d+) (?!\S+ recorded|steps? took)", text, re.M)
    ]
    assert shown[0] == 0 and shown[-5:] == list(range(STEPS - 5, STEPS))
    assert len(shown) < 1000


@pytest.mark.parametrize("view", ["summary", "memory", "ranks"])
def test_other_views_of_a_long_run(long_run, view):
    text = output_in_little_memory(OPSCOPE, "report", long_run, "--view", view)
    assert f"{STEPS:,} steps" in text and len(text) < 10_000


def test_json_and_csv_stream_every_step(long_run):
    command = (OPSCOPE, "report", long_run, "--view")
    rows = json.loads(output_in_little_memory(*command, "steps", "--format", "json"))["rows"]
    assert [row["step"] for row in rows] == list(range(STEPS))
    text = output_in_little_memory(*command, "steps", "--format", "csv", "--sort", "wall")
    longest_first = sorted(rows, key=lambda row: -row["wall_ns"])
    assert [int(row["step"]) for row in csv.DictReader(text.splitlines())] == [
        row["step"] for row in longest_first
    ]
    memory = json.loads(output_in_little_memory(*command, "memory", "--format", "json"))
    assert [row["step"] for row in memory["step_peaks"]] == list(range(STEPS))


def test_a_notebook_shows_a_few_steps_and_still_has_them_all(long_run):
    program = (
        "import opscope, sys;"
        "table = opscope.load(sys.argv[1]).report('steps', steps=(sys.argv[3:] or [None])[0]);"
        "print(table._repr_html_())"
    )
    assert output_in_little_memory(sys.executable, "-c", program, long_run).count("<tr>") < 1000
    assert len(opscope.load(long_run).report("steps").rows) == STEPS


def test_the_page_of_a_long_run(long_run):
    command = (OPSCOPE, "export", long_run, "--force", "-o", "page.html")
    _, baseline = measure(*command, "--steps", ":6000")  # As many as it draws.
    _, peak = measure(*command)
    assert peak - baseline < STEPS * MOST_BYTES_A_STEP
    assert f"Of {STEPS:,} steps it draws one in 17" in Path("page.html").read_text()


def test_modules_nested_a_thousand_deep(record, request):
    depth, limit = 1000, sys.getrecursionlimit()
    request.addfinalizer(lambda: sys.setrecursionlimit(limit))
    sys.setrecursionlimit(100_000)
    model = nn.ReLU()
    for _ in range(depth):
        model = nn.Sequential(model)
    with record() as run:
        model(torch.ones(1))
    assert measure(OPSCOPE, "report", run.path)[1] < 50 << 20
    rows = cli_json(run.path, "--view", "modules", "--sort", "self")["rows"]
    assert [row["path"] for row in rows] == [".".join("0" * n) for n in range(depth + 1)] + [
        OUTSIDE
    ]
    assert {row["calls"] for row in rows[:-1]} == {1}
    assert rows[0]["total_ns"] == sum(row["self_ns"] for row in rows[:-1])
    inner = run.report("ops", module=rows[-2]["path"]).rows
    assert "aten::relu" in [row["name"] for row in inner]


def test_folding_thousands_of_siblings(record):
    model = nn.Sequential(*(nn.Tanh() if n == 7 else nn.ReLU() for n in range(5000)))
    with record() as run:
        model(torch.ones(1))
    rows = modules(run, fold=True)
    assert {path: row["calls"] for path, row in rows.items()} == {
        "": 1,
        "[0-6,8-4999]": 4999,
        "7": 1,
        OUTSIDE: 0,
    }
