"""Kineto and Chrome JSON as input: real files, damaged ones, and those that are no trace."""

import collections
import gzip
import json
import os
import pty
import random
import select
import signal
import subprocess
import time
import zlib

import opscope
import pytest
from support import OPSCOPE, cli, cli_json
from traces import SHARED, launched, needs_shared, parse, picked, public, rows, span, text_of, write

pytestmark = pytest.mark.any_torch

EVENTS = [
    span("aten::mm", 100, 10),
    span("naïve 😀", 150, 5, "user_annotation"),
    span("aten::mm", 200, 20),
]
CLEAN = text_of(EVENTS, traceName="a.json")
TOTALS = {"aten::mm": 30_000, "naïve 😀": 5_000}


def totals(report):
    return {row["name"]: row["total_ns"] for row in report.rows}


def ops(content, name="trace.json"):
    return opscope.load(write(content, name)).report("ops")


@needs_shared
def test_every_expected_figure_is_exact():
    expected = json.loads((SHARED / "expected.json").read_text())
    assert len(expected) >= 19
    for name, figures in expected.items():
        report = opscope.load(SHARED / "public" / name).report("ops")
        aten = [row for row in report.rows if row["name"].startswith("aten::")]
        aten.sort(key=lambda row: -row["total_ns"])
        assert sum(row["calls"] for row in aten) == figures["aten_calls"], name
        keys = ("name", "calls", "total_ns")
        assert picked(aten[:5], *keys) == picked(figures["ops"], *keys), name
        assert set(report.lost) <= {"work_without_launch"}, name
        devices = rows(SHARED / "public" / name, "gpu")
        keys = ("device", "events", "span_ns", "busy_ns", "compute_ns", "comm_ns", "overlap_ns")
        assert picked(devices, *keys) == picked(figures["gpu"], *keys), name


@needs_shared
@pytest.mark.parametrize(("workers", "percent"), [(0, 40), (4, 1)])
def test_only_the_job_without_workers_is_input_bound(workers, percent):
    trace = public(f"kineto_resnet50_w{workers}_2021")
    steps = rows(trace, "steps")
    waited = sum(step["data_ns"] for step in steps) / sum(step["wall_ns"] for step in steps)
    assert (len(steps), round(waited * 100)) == (6, percent)
    assert all(step["forward_ns"] > 3e7 and step["backward_ns"] > 3e7 for step in steps)
    findings = " ".join(row["finding"] for row in rows(trace, "summary"))
    assert ("input-bound" in findings) == (workers == 0)


@needs_shared
def test_the_memory_peak_is_the_allocators_own():
    trace = public("tl_h100_bert")
    changes = [event["args"] for event in parse(trace)["traceEvents"] if "[memory]" in str(event)]
    peak = max(args["Total Allocated"] for args in changes if args["Device Type"] == 1)
    live = [row["live_at_peak_bytes"] for row in rows(trace, "memory") if row["device"] != "cpu"]
    assert sum(live) == peak


@needs_shared
def test_backward_nodes_go_to_modules_of_their_own_type():
    """Autograd runs on another thread here, and reruns checkpointed modules."""
    trace = public("tl_mi300_resnet_ckpt")
    seen = collections.Counter()
    for row in rows(trace, "calls"):
        if row["name"] in ("ConvolutionBackward0", "NativeBatchNormBackward0", "AddmmBackward0"):
            seen[row["name"][:5], row["module"].split(".")[-1].split("_")[0]] += row["calls"]
    assert seen == {("Convo", "Conv2d"): 60, ("Nativ", "BatchNorm2d"): 60, ("Addmm", "Linear"): 3}


def sorted_keys(text):
    return json.dumps(json.loads(text), indent="\t", sort_keys=True)


@pytest.mark.parametrize(
    "content",
    [
        *(
            CLEAN.encode(name)
            for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-16-le")
        ),
        CLEAN.replace("\n", "\r\n") + "\r\n",
        sorted_keys(CLEAN),
        json.dumps(EVENTS, separators=(",", ":")),
        "\n".join(map(json.dumps, EVENTS)),
        CLEAN.replace("100", "1.0E+2").replace('"ph"', '"\\u0070h"'),
        CLEAN + "\0" * 600_000,
        gzip.compress(CLEAN.encode("utf-16")),
        gzip.compress(gzip.compress(CLEAN.encode())),
        gzip.compress(CLEAN.encode()[:99]) + gzip.compress(CLEAN.encode()[99:]) + b"\0" * 9,
    ],
    ids=lambda _: "",
)
def test_the_content_tells_the_encoding(content):
    report = ops(content, "trace.opscope")
    assert (totals(report), report.warnings, report.lost) == (TOTALS, [], {})


@pytest.mark.parametrize(
    ("name", "args", "read", "message"),
    [
        (r"lib\torch\cuda.py", "", None, "backslash"),
        ("C:\\dir\\", "", None, "backslash"),
        ('{"a": "b", "c": {"d": "e"}, "f": 1}(3): go', "", None, "quote"),
        ('5" disk', "", None, "quote"),
        ("a\tb\nc\x1b", "", None, "control character"),
        ("caf\udce9", "", "caf\ufffd", "not UTF-8"),
        ("x", '"a": N/A, "b": [nan, -inf]', None, "without quotes"),
        ("x", '"a": , "b":', None, "without a value"),
        ("x", ', "a": [1,], "b": 2 "c": 3,', None, "comma"),
        ("x", '"a": "say "hi", twice"', None, "quote"),
        ("x", '"a": 123456789012345678901234567890', None, "past 64 bits"),
    ],
)
def test_damage_is_repaired_counted_and_located(name, args, read, message):
    good = [span("aten::mm", 10 * i, 1) for i in range(5000)]  # Several blocks.
    text = text_of([*good, span("@NAME", 1e6, 5, "user_annotation", at=1), *good[:1]])
    text = text.replace("@NAME", name).replace('"at": 1', args)
    report = ops(text.encode(errors="surrogateescape"))
    assert totals(report) == {"aten::mm": 5_001_000, read or name: 5_000}
    assert report.lost == {"repaired_events": 1}
    byte = text.index('{"ph": "X", "cat": "user_annotation"')
    (warning,) = report.warnings
    assert message in warning and f"line 5002 (byte {byte})" in warning


@needs_shared
def test_the_damaged_samples_read_whole():
    for file in (SHARED / "damaged").iterdir():
        report = opscope.load(file).report("ops")
        assert totals(report)["aten::mm"] == 30_000, file
        assert bool(report.warnings) == bool(report.lost) == (file.name != "clean.json"), file


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"ts": 150', '"ts": null'),
        ('"dur": 5', '"dur": -5'),
        ('"ts": 150', '"ts": 1e99'),
        ('"ts": 150', '"ts": 1,500.25'),
        ('"ts": 150, "dur": 5, "args": {}},', '"t'),
        ('"ts": 150', "\0" * 700_000),
    ],
    ids=lambda text: text[:12].strip("\0"),
)
def test_an_event_past_repair_is_skipped_alone(old, new):
    report = ops(CLEAN.replace(old, new))
    assert (totals(report), report.lost) == ({"aten::mm": 30_000}, {"skipped_events": 1})
    assert "line 3" in report.warnings[0]


def test_stray_brackets_do_not_split_the_process():
    report = cli_json(write(CLEAN.replace("},\n", "}]},\n", 1)), "--view", "processes")
    assert picked(report["rows"], "operators") == [(3,)] and report["lost"] == {"skipped_events": 1}


def test_what_a_shell_printed_around_the_trace_is_skipped():
    report = ops(f"[W123 kineto_shim.cpp] slow\n{CLEAN}\nDone.\n")
    assert (totals(report), report.lost) == (TOTALS, {"skipped_events": 2})


def test_a_cut_or_corrupt_gzip_gives_what_it_holds_and_says_so():
    whole = gzip.compress(text_of([span("aten::mm", 7 * i, 1) for i in range(20_000)]).encode())
    cut = whole[: len(whole) // 2]
    report = ops(cut)
    assert report.rows[0]["calls"] == zlib.decompressobj(31).decompress(cut).count(b"{}}")
    assert "middle of its gzip data" in report.warnings[0] and report.lost["cut_files"] == 1
    assert "checksum" in ops(whole[:-8] + bytes(4) + whole[-4:]).warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"schema": "1.0.1", "pid": 1, "nodes": [', "Execution Trace"),
        ('{"hidden_size": 768, "layers": 12}', "hidden_size, layers"),
        ('[{"loss": 1.5}, {"loss": 1.2}]', "a list that holds no trace events"),
        ("[1, 2]", "a list that holds no trace events"),
        ('{"schemaVersion": 1, "deviceProperties": [{"id', "cut short"),
        (" \n", "is empty"),
        ("<!DOCTYPE html>", "HTML"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\x28\xb5\x2f\xfd....", "zstd"),
        (gzip.compress(b"\x80\x04..."), "pickle"),
        ('{"opscopeVersion": 99, "traceEvents": []}', "newer opscope"),
        (CLEAN.replace("{}", "[" * 100_000, 1), "limit of 256 levels at line 2"),
        ("[" * 100_000, "limit of 256 levels"),
        (gzip.compress(CLEAN.replace("naïve", "x" * 17_000_000).encode(), 1), "16 MiB at line 3"),
    ],
    ids=lambda _: "",
)
def test_what_cannot_be_read_is_named(content, message):
    result = cli("report", write(content))
    assert result.returncode == 1
    assert message in " ".join(result.stderr.split()) and "trace.json" in result.stderr


def test_large_and_deep_events_within_the_limits_read():
    name = "x" * 3_000_000
    assert totals(ops(CLEAN.replace("naïve 😀", name).replace("{}", "[" * 250 + "]" * 250))) == {
        "aten::mm": 30_000,
        name: 5_000,
    }
    deep = ops([span("f", i, 20_000 - 2 * i) for i in range(8200)])
    assert (deep.rows[0]["calls"], deep.lost) == (8192, {"too_deep_spans": 8})


def test_chrome_pairs_and_overlapping_spans_keep_their_lengths():
    def mark(phase, ts, **more):
        return {"ph": phase, "pid": "app", "tid": "main", "ts": ts, **more}

    marks = [mark("B", 0, name="outer"), mark("B", 2, name="inner"), mark("E", 5), mark("E", 9)]
    report = ops([*marks, span("a", 0, 10), span("b", 5, 10), mark("B", 10, name="open")])
    assert sorted(picked(report.rows, "name", "total_ns", "self_ns")) == [
        ("a", 10_000, 5_000),
        ("b", 10_000, 10_000),
        ("inner", 3_000, 3_000),
        ("outer", 9_000, 6_000),
    ]
    assert report.lost == {"unfinished_spans": 1}


def test_events_may_come_in_any_order():
    pairs = 300_000  # More than are sorted in one piece.
    line = '{"ph":"X","cat":"cpu_op","name":"%s","ts":%d,"dur":%d}'
    lines = [
        line % (name, 10 * i + at, 9 - 2 * at) for i in range(pairs) for at, name in enumerate("ab")
    ]
    random.Random(0).shuffle(lines)
    report = ops("\n".join(lines))
    assert picked(report.rows, "name", "self_ns") == [("b", 7000 * pairs), ("a", 2000 * pairs)]


def test_the_profiler_before_kineto_and_other_accelerators_are_read():
    events = [
        span("aten::mm", 10, 10, None, pid="CPU functions"),
        span("aten::mm", 12, 30, None, tid=1, pid="CUDA functions"),
        span("urEnqueueKernelLaunch", 11, 1, "xpu_runtime", pid="CPU functions", correlation=5),
        span("gemm", 15, 7, "kernel", device=2, correlation=5),
        span("untimed", 0, 0, "xpu_sync", device=2),
    ]
    assert totals(ops(events)) == {"aten::mm": 10_000}
    assert picked(rows("trace.json", "gpu"), "device", "busy_ns") == [(1, 30_000), (2, 7_000)]
    assert ("gemm", "aten::mm") in picked(rows("trace.json", "kernels"), "name", "operator")


def test_work_that_cupti_could_not_time_does_not_stretch_the_trace():
    now = 1_700_000_000_000_000
    report = opscope.load(
        write([*launched("a", now, now, 5), *launched("b", now + 2, 0, 0)])
    ).report("gpu")
    assert (report.rows[0]["span_ns"], report.lost) == (5_000, {"skipped_events": 1})


def test_a_folder_holds_each_rank_once_and_joined_files_stay_apart():
    ranks = [text_of(EVENTS, distributedInfo={"rank": rank}) for rank in range(3)]
    write(ranks[0], "job/a.json")
    write(gzip.compress(ranks[0].encode()), "job/a.json.gz")
    write(ranks[1] + ranks[2], "job/no-extension")
    write("notes", "job/README")
    write('{"lr": 0.1}', "job/config.json")
    report = cli_json("job", "--view", "processes")
    assert [row["rank"] for row in report["rows"]] == [0, 1, 2]
    assert report["lost"] == {"unreadable_files": 1} and "config.json" in report["warnings"][0]


def test_long_work_shows_progress_on_a_terminal_and_clears_it():
    """Stopping the program for a while makes any file long work."""
    chunk = gzip.compress((json.dumps(EVENTS[0] | {"ph": "s"}) + ",\n").encode() * 100_000, 1)
    trace = write(
        gzip.compress(b"[") + chunk * 40 + gzip.compress(CLEAN[CLEAN.index("\n") :].encode())
    )
    screen, terminal = pty.openpty()
    command = [OPSCOPE, "report", trace]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.05)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.005)
            if select.select([screen], [], [], 0)[0]:
                break
    os.write(terminal, b".")
    shown = os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)
    assert b"\rReading trace.json: " in shown and shown.rstrip(b".").endswith(b"\r\x1b[K")
