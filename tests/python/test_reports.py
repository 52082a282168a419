"""`opscope report`: formats, and bad input."""

import csv
import io
import os
import pty
import struct
import subprocess
import sys
from pathlib import Path

import opscope
import pytest
import torch
from support import OPSCOPE, REPOSITORY, calls, cli, cli_json, execute, mlp, modules, train

NAMES = ['q"uo,te', "back\\slash", "a\nb\0c\x1b[31m", "🔥 模型", "x" * 5000, "=1+1", "<script>", ""]

pytestmark = pytest.mark.any_torch


@pytest.fixture
def run(record):
    with record() as run:
        train(mlp(), 3)
        for name in NAMES:
            with opscope.scope(name):
                pass
    return run


@pytest.mark.parametrize("view", ["summary", "modules", "ops", "processes"])
def test_json_csv_and_python_agree(run, view):
    report, table = cli_json(run.path, "--view", view), run.report(view)
    assert (report["view"], report["warnings"], report["lost"]) == (view, [], {})
    assert report["rows"] == table.rows != []
    assert 0 < report["recorder_share"] == table.recorder_share <= 1
    times = [(key, v) for row in table.rows for key, v in row.items() if key.endswith("_ns")]
    assert all(type(v) is int or (key, v) == ("saving_ns", None) for key, v in times)
    result = cli("report", run.path, "--view", view, "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(result.stdout.replace("\0", ""))))
    assert [list(row) for row in rows] == [list(row) for row in table.rows]
    assert "estimated" in result.stderr
    assert table.to_pandas().shape == (len(rows), len(rows[0]))


def test_names_are_kept_exactly_and_stay_text(run):
    assert set(NAMES) <= {row["name"] for row in cli_json(run.path, "--view", "ops")["rows"]}
    text = cli("report", run.path, "--view", "ops").stdout
    assert "\x1b" not in text
    assert r"a\x0ab\x00c\x1b[31m" in text
    assert "🔥 模型" in text
    assert "\n'=1+1," in cli("report", run.path, "--view", "ops", "--format", "csv").stdout
    assert "<script>" not in run.report("ops")._repr_html_()
    assert "&#60;script&#62;" in run.report("ops")._repr_html_()


@pytest.mark.parametrize("key", ["calls", "total", "self", "min", "max_ns", "mean"])
def test_sorting(run, key):
    column = key if key in ("calls", "max_ns") else f"{key}_ns"
    values = [row[column] for row in cli_json(run.path, "--view", "ops", "--sort", key)["rows"]]
    assert values == sorted(values, reverse=True)


@pytest.mark.parametrize("columns", [40, 60, 80, 120])
@pytest.mark.parametrize("view", ["summary", "ops"])
def test_text_fits_the_terminal(run, view, columns):
    text = cli("report", run.path, "--view", view, env={"COLUMNS": str(columns)}).stdout
    assert max(len(line) for line in text.splitlines()) <= columns


def on_a_terminal(trace, **env):
    ours, theirs = pty.openpty()
    command = [OPSCOPE, "report", trace, "--view", "modules"]
    subprocess.run(command, stdout=theirs, env={**os.environ, "TERM": "xterm", **env}, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        return terminal.read(65536).decode()


def test_leaves_are_red_on_a_terminal_and_starred_without_colour(run):
    coloured, plain = on_a_terminal(run.path), on_a_terminal(run.path, NO_COLOR="1")
    assert (coloured.count("\x1b[31m"), coloured.count("*")) == (3, 0)
    assert (plain.count("\x1b"), plain.count(" *")) == (0, 3)


def test_a_view_without_data_says_which_flag_gives_it(record):
    with record(level="modules") as run:
        mlp()[1](torch.ones(1))
    report = cli_json(run.path, "--view", "ops")
    assert report["rows"] == []
    assert "--level ops" in report["warnings"][0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        ("folder", "holds no trace"),
        (b"", "is empty"),
        (b'{"hidden_size": 768}', "not a trace"),
        (b"\x7fELF" * 100, "not a trace.*a program"),
        (b"OPSCOPE\x1a" + struct.pack("<II", 9, 9), "too new.*format 9.*Upgrade"),
        (b"OPSCOPE\x1a" + struct.pack("<II", 1, 1) + bytes(4080), "damaged header"),
    ],
    ids=["missing", "no-traces", "empty", "json", "foreign", "too-new", "damaged"],
)
def test_unreadable_traces_get_a_clear_error(content, message):
    if content == "folder":
        Path("given").mkdir()
    elif content is not None:
        Path("given").write_bytes(content)
    with pytest.raises(opscope.TraceError, match=f"given.*{message}") as error:
        opscope.load("given")
    result = cli("report", "given")
    assert (result.returncode, result.stderr) == (1, f"opscope: {error.value}\n")


def test_one_bad_file_in_a_folder_is_counted_and_left_out(run):
    (run.path / "bad.opscope").write_text("rubbish")
    assert (calls(run)["aten::relu"], run.report().lost) == (3, {"unreadable_files": 1})


@pytest.mark.parametrize(
    "option",
    [
        ["--nope"],
        ["--view", "nope"],
        ["--format", "nope"],
        ["--sort", "nope"],
        ["--steps", "nope"],
        ["--samples", "nope"],
    ],
)
def test_wrong_usage_exits_2_and_names_the_word(run, option):
    for command in (["report", run.path, *option], ["run", *option, "--", "true"]):
        result = cli(*command)
        assert result.returncode == 2
        assert "nope" in result.stderr or option[0] in result.stderr


def test_reading_does_not_import_torch(run):
    code = "import opscope, sys; opscope.load(sys.argv[1]).report(); print('torch' in sys.modules)"
    assert execute(sys.executable, "-c", code, run.path).stdout == "False\n"


def test_a_trace_of_format_1_opens_whole():
    """Three SGD steps of `support.mlp()` inside a scope."""
    recording = opscope.load(REPOSITORY / "tests/data/format-1.opscope")
    table = recording.report()
    assert (table.steps, table.warnings, table.lost) == (3, [], {})
    assert [row["calls"] for row in modules(recording).values()] == [3, 3, 3, 3, 0]
    assert all(row["backward_ns"] > 0 for row in modules(recording).values())
    assert [calls(recording)[name] for name in ("aten::addmm", "ReluBackward0", "épique")] == [
        6,
        3,
        1,
    ]


def test_a_trace_of_format_3_opens_whole():
    """Two steps of the last layer of `support.mlp()`, which an enclosing recording had numbered
    with many other names. Six workers ran under keep="64K", and two of them were dropped."""
    recording = opscope.load(REPOSITORY / "tests/data/format-3.opscope")
    assert (recording.report().steps, recording.report().lost) == (2, {"dropped_workers": 2})
    rows = [(path, row["type"], row["calls"]) for path, row in modules(recording).items()]
    assert rows[:-1] == [("", "Sequential", 0), ("2", "Linear", 2)]
    assert [calls(recording)[name] for name in ("aten::addmm", "batch 69999")] == [2, 1]


def test_a_trace_of_format_2_opens_whole():
    """Three steps of `support.mlp()` at level shapes with memory, after one compilation. Each
    forward launches a kernel of 1 ms on the stand-in GPU."""
    recording = opscope.load(REPOSITORY / "tests/data/format-2.opscope")
    assert (recording.report().warnings, recording.report().lost) == ([], {})
    steps = recording.report("steps").rows
    assert [(row["inputs"], round(row["device_ns"], -4)) for row in steps] == [
        ("float32[2, 4]", 1_000_000)
    ] * 3
    linear = next(row for row in recording.report("calls").rows if row["name"] == "aten::linear")
    assert (linear["source"], linear["args"]["weight"]) == ("train.py:4", "float32[4, 4]")
    assert [row["function"] for row in recording.report("compiles").rows] == ["twice"]
    held = {row["path"]: row["live_at_peak_bytes"] for row in recording.report("memory").rows}
    assert held["(before the recording)"] == 160
