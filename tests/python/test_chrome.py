"""The Chrome JSON export: valid, lossless, and read back with equal figures."""

import json
import sys
from pathlib import Path

import opscope
import pytest
import torch
from support import cli, execute, mlp, train
from traces import launched, needs_shared, parse, public, rows, span, text_of, write

pytestmark = pytest.mark.any_torch

VIEWS = ("modules", "ops", "steps", "calls", "memory", "compiles", "gpu", "kernels", "ranks")


def export(*arguments, name="out.json"):
    result = cli("export", *arguments, "-o", name)
    assert result.returncode == 0, result.stderr
    return name


def figures(trace, views=VIEWS, **query):
    found = {view: rows(trace, view, **query) for view in views}
    for row in (row for table in found.values() for row in table):
        row.pop("file", None), row.pop("pid", None)
    return found


@pytest.mark.parametrize("level", ["modules", "shapes"])
def test_a_recording_reads_back_with_equal_figures(record, level):
    with record(level=level, memory=True) as run, opscope.scope('"quoted" \\ \x1b é'):
        train(mlp(), 4)
    whole = figures(run.path)
    assert whole["modules"] and whole["steps"] and whole["memory"]
    assert figures(export(run.path)) == whole
    assert {"X", "C", "M"} == {event["ph"] for event in parse("out.json")["traceEvents"]}
    part = figures(run.path, steps="1:3")
    assert figures("out.json", steps="1:3") == part != whole
    assert figures(export(run.path, "--steps", "1:3", name="part.json.gz")) == part
    assert figures(export("out.json", name="again.json")) == whole


def test_an_export_that_was_edited_says_so(record):
    with record() as run:
        train(mlp(), 2)
    trace = json.loads(Path(export(run.path)).read_text())
    trace["traceEvents"].sort(key=lambda event: event.get("ts", 0))
    trace["traceEvents"].append(span("added", 1, 1))
    report = opscope.load(write(json.dumps(trace))).report("ops")
    assert "reordered" in " ".join(report.warnings) and report.lost == {"skipped_events": 1}


@needs_shared
@pytest.mark.parametrize("name", ["tl_h100_bert", "hta_cpu_only", "hta_alexnet"])
def test_an_imported_trace_keeps_every_key_of_every_event(name):
    assert parse(export(public(name))) == parse(public(name))


@needs_shared
@pytest.mark.parametrize(
    ("name", "steps"), [("tl_mi300_resnet_ckpt", "16:17"), ("hta_nccl", "5:6")]
)
def test_a_slice_holds_its_steps_and_the_work_they_launched(name, steps):
    views = ("ops", "steps", "kernels")
    expected = figures(public(name), views, steps=steps)
    assert len(expected["steps"]) == 1 and expected["kernels"]
    assert figures(export(public(name), "--steps", steps), views) == expected


def test_ranks_with_the_same_ids_and_a_recording_share_one_file(record):
    for rank in range(2):
        events = [span("aten::mm", 5, 10 + rank), *launched("gemm", 6, 20, 7 + rank)]
        events.append({"ph": "s", "id": 6, "cat": "ac2g", "name": "ac2g", "pid": 7, "ts": 6})
        members = {"distributedInfo": {"rank": rank}, "baseTimeNanoseconds": 10**18 + 1001 * rank}
        write(text_of(events, **members), f"job/{rank}.json")
    with record() as run:
        torch.ones(1).cos()
    assert figures(export("job", run.path)) == figures(["job", run.path])
    events = parse("out.json")["traceEvents"]
    first, second = (event for event in events if event["name"] == "gemm")
    assert first["pid"] != second["pid"] and (second["ts"] - first["ts"]) * 1000 == 1001
    assert len({event["id"] for event in events if event["ph"] == "s"}) == 2


def test_a_damaged_trace_is_exported_repaired():
    text = text_of([span("a@b", "1.5", "2", why=0), span("cut", 5, 1)])
    export(write(text.replace("@", '"').replace('"why": 0', '"why": N/A')[:-30]))
    assert parse("out.json") == {"traceEvents": [span('a"b', 1.5, 2, why="N/A")]}


@needs_shared
def test_holistic_trace_analysis_loads_an_export(tmp_path):
    pytest.importorskip("hta")
    (tmp_path / "hta").mkdir()
    export(public("hta_sampled_rank1"), name="hta/rank1.json.gz")
    program = """if True:
        from hta.trace_analysis import TraceAnalysis
        analysis = TraceAnalysis(trace_dir="hta", include_last_profiler_step=True)
        print((analysis.t.get_trace(1).stream > 0).sum())"""
    result = execute(sys.executable, "-c", program)
    assert int(result.stdout.split()[-1]) == rows("hta", "gpu")[0]["events"], result.stderr
