import collections
import gzip
import json
import os
import random
import re
import socket
from pathlib import Path

import opscope
import pyarrow.parquet
import pytest
import torch
from distributed_support import finished
from exporting import AWKWARD, START_US, gpu_job, public_trace
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from support import OPSCOPE, REPOSITORY, Delay, Slow, cli, execute, mlp, train

pytestmark = pytest.mark.any_torch

HOUR = 3600 * 10**9
ENDINGS = [".html", ".pftrace", ".json", ".json.gz", ".folded", ".parquet"]


class Perfetto:
    """Reads a trace by Perfetto's rules: a stable sort by time, then a stack for each track."""

    def __init__(self, path):
        self.slices, self.flows, self.counters = [], [], collections.defaultdict(list)
        self.tracks, events, texts = {}, [], {}
        for packet in Trace.FromString(Path(path).read_bytes()).packet:
            if packet.sequence_flags & packet.SEQ_INCREMENTAL_STATE_CLEARED:
                texts = {}
            for field, entries in packet.interned_data.ListFields():
                for it in entries:
                    texts[field.name, it.iid] = it.str.decode() if field.number == 29 else it.name
            if packet.HasField("track_descriptor"):
                self.tracks[packet.track_descriptor.uuid] = packet.track_descriptor
            elif packet.HasField("track_event"):
                events.append((packet.timestamp, packet.track_event, texts))
        stacks, open_flows = collections.defaultdict(list), {}
        for ns, event, texts in sorted(events, key=lambda it: it[0]):
            track, stack = self.tracks[event.track_uuid].name, stacks[event.track_uuid]
            if event.type == TrackEvent.TYPE_COUNTER:
                self.counters[track].append(event.counter_value)
            elif event.type == TrackEvent.TYPE_SLICE_END:
                stack[-1]["ns"] = ns - stack[-1]["start"]
                self.slices.append(stack.pop())
            else:
                found = {"name": texts["event_names", event.name_iid], "start": ns, "track": track}
                found["parent"] = stack[-1]["name"] if stack else None
                for it in event.debug_annotations:
                    text = texts.get(("debug_annotation_string_values", it.string_value_iid))
                    found[texts["debug_annotation_names", it.name_iid]] = text or it.int_value
                self.flows += [(open_flows.pop(it), found) for it in event.terminating_flow_ids]
                open_flows |= dict.fromkeys(event.flow_ids, found)
                if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                    stack.append(found)
        assert not any(stacks.values())

    def named(self, name):
        return [it for it in self.slices if it["name"] == name]


def stacks_in(path):
    lines = [line.rsplit(" ", 1) for line in Path(path).read_text().splitlines()]
    return {stack: int(ns) for stack, ns in lines}


def rows_in(path):
    return pyarrow.parquet.read_table(path).to_pylist()


@pytest.fixture
def run(record):
    with record() as run:
        with opscope.scope(AWKWARD):
            torch.ones(1)
        train(mlp(), 4)
    return run


def test_perfetto_holds_every_call_with_its_exact_time(record):
    with record() as run:
        with opscope.scope("around everything"):  # Open over several of the spool's batches.
            train(mlp(), 250)
        with opscope.scope(AWKWARD):
            pass
    trace = Perfetto(run.export("run.pftrace"))
    ops = run.report("ops").rows
    assert sum(row["calls"] for row in ops) > 2**14
    for row in ops:
        found = trace.named(row["name"])
        assert (len(found), sum(it["ns"] for it in found)) == (row["calls"], row["total_ns"])
    assert {(it["parent"], it["module"]) for it in trace.named("aten::relu")} == {("1", "1")}
    assert {it["parent"] for it in trace.named("Sequential")} == {"around everything"}
    assert trace.counters["step time"] == [trace.named(f"step {n}")[0]["ns"] for n in range(250)]
    assert collections.Counter((a["name"], b["name"]) for a, b in trace.flows) == {
        ("0", "AddmmBackward0"): 250,
        ("1", "ReluBackward0"): 250,
        ("2", "AddmmBackward0"): 250,
    }


def test_perfetto_draws_sampled_functions_above_their_threads_track(record):
    def load():
        pause()

    pause = Delay(0.3)
    with record(python_rate=500) as run:
        Slow(load)(torch.ones(4))
    trace = Perfetto(run.export("run.pftrace"))
    drawn = [it for it in trace.slices if ".load (test_export.py:" in it["name"]]
    assert {(it["track"], it["parent"]) for it in drawn} == {("Python of MainThread", "in Slow")}
    assert sum(it["ns"] for it in drawn) == pytest.approx(pause.ns, rel=0.2)
    ranks = {track.name: track.sibling_order_rank for track in trace.tracks.values()}
    assert ranks["Python of MainThread"] + 1 == ranks[trace.named("Slow")[0]["track"]]


def test_perfetto_joins_kernels_to_launches_and_keeps_ranks_of_one_pid_apart():
    for rank in range(2):
        gpu_job(f"job/{rank}.json", rank=rank)
    trace = Perfetto(opscope.load("job").export("job.pftrace"))
    assert len({it.process.pid for it in trace.tracks.values() if it.HasField("process")}) == 2
    assert {(it["parent"], it["ns"]) for it in trace.named("aten::addmm")} == {
        ("aten::linear", 200_000)
    }
    assert min(it["start"] for it in trace.named("gemm")) == (START_US + 200) * 1000
    links = [(a["parent"], b["name"], b["track"], b["start"] - a["start"]) for a, b in trace.flows]
    assert links == [("cudaLaunchKernel", "gemm", "device 0 stream 9", 50_000)] * 6


def test_timelines_of_several_hosts_are_aligned_by_their_collectives():
    finished("every_kind", 2)
    Path("job").mkdir()
    for file in Path("trace").glob("*.opscope"):
        rank = opscope.load(file).report("processes").rows[0]["rank"]
        text = Path(opscope.load(file).export(f"{file.stem}.json")).read_text()
        if rank == 1:
            text = text.replace(f'"{socket.gethostname()}"', '"other"')
            text = re.sub(
                r'(?<="baseTimeNanoseconds": )\d+', lambda it: str(int(it[0]) + HOUR), text
            )
        Path("job", f"{file.stem}.json").write_text(text)
    job = opscope.load("job")
    assert job.report("collectives").facts["clock_offsets_ns"]["1"] == pytest.approx(HOUR, abs=1e9)
    for number, recording in enumerate([job, opscope.load(job.export("job.json"))]):
        first, second = Perfetto(recording.export(f"{number}.pftrace")).named("step 2")
        assert abs(first["start"] - second["start"]) < HOUR / 1000
    assert opscope.load("job.json").report("collectives").facts["clock_offsets_ns"]["1"] < 1e9


def test_perfetto_keeps_random_overlapping_ranges_whole():
    rng = random.Random(5)
    wanted = [(f"range {n}", rng.randrange(200), rng.randrange(40)) for n in range(300)]
    events = [
        {"ph": "X", "cat": "user_annotation", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": us}
        for name, ts, us in wanted
    ]
    Path("ranges.json").write_text(json.dumps({"traceEvents": events}))
    assert cli("export", "ranges.json", "-o", "ranges.pftrace").returncode == 0
    found = {(it["name"], it["start"], it["ns"]) for it in Perfetto("ranges.pftrace").slices}
    ops = opscope.load("ranges.json").report("ops").rows
    starts = {name: ts * 1000 for name, ts, _ in wanted}
    assert found == {(row["name"], starts[row["name"]], row["total_ns"]) for row in ops}
    assert len(found) == len(wanted)


def test_a_real_trace_keeps_its_kernels_and_memory():
    source = public_trace("tl_h100_bert.json.gz")
    events = json.loads(gzip.decompress(source.read_bytes()))["traceEvents"]
    work = [it for it in events if it.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
    live = [it["args"]["Total Allocated"] for it in events if it["name"] == "[memory]"]
    assert cli("export", source, "-o", "bert.pftrace").returncode == 0
    trace = Perfetto("bert.pftrace")
    assert sorted(
        (it["name"], it["ns"]) for it in trace.slices if "stream" in it["track"]
    ) == sorted((it["name"], round(it["dur"] * 1000)) for it in work)
    assert sum(start["name"] == "launch" for start, _ in trace.flows) == len(work)
    peaks = [max(values) for name, values in trace.counters.items() if name.startswith("memory")]
    assert max(peaks) == max(live)


def test_folded_stacks_charge_each_moment_once():
    assert cli("export", gpu_job(), "-o", "job.folded").returncode == 0
    stacks = collections.Counter()
    for stack, ns in stacks_in("job.folded").items():
        stacks[";".join(frame for frame in stack.split(";") if "ProfilerStep" not in frame)] += ns
    stacks.pop("", None)
    assert stacks == {
        "aten::linear": 3 * 100_000,
        "aten::linear;aten::addmm": 3 * 180_000,
        "aten::linear;aten::addmm;cudaLaunchKernel": 3 * 20_000,
        "[device 0];aten::linear;gemm": 3 * 500_000,
    }


def test_folded_stacks_put_backward_under_its_module(record):
    forward, backward = Delay(0.02), Delay(0.03)
    with record(python_rate=0) as run, opscope.scope("a;b\nc"):
        train(torch.nn.Sequential(mlp(), Slow(forward, backward)), 1)
    stacks = stacks_in(run.export("run.folded"))
    assert stacks[r"a,b\x0ac;Sequential;1"] >= forward.ns
    node = r"a,b\x0ac;backward;Sequential;1;DelayInBackwardBackward"
    assert sum(ns for stack, ns in stacks.items() if stack.startswith(node)) >= backward.ns
    assert sum(stacks.values()) == run.report("ops", sort="total").rows[0]["total_ns"]


def test_parquet_has_the_documented_schema(run):
    table = pyarrow.parquet.read_table(run.export("run.parquet"))
    manual = (REPOSITORY / "docs/exporting.md").read_text().split("## Parquet")[1].split("\n## ")[0]
    cells = [line.split("|") for line in manual.splitlines() if line.startswith("| `")]
    documented = [(name.strip(" `"), row[2].strip()) for row in cells for name in row[1].split(",")]
    assert [(field.name, str(field.type)) for field in table.schema] == documented
    rows = table.to_pylist()
    relus = [row for row in rows if row["name"] == "aten::relu"]
    assert [(it["step"], it["root"], it["module"], it["module_type"]) for it in relus] == [
        (step, "Sequential", "1", "ReLU") for step in range(4)
    ]
    (scope,) = [row for row in rows if row["name"] == AWKWARD]
    assert (scope["kind"], scope["pid"], scope["module"]) == ("scope", os.getpid(), None)


def test_parquet_holds_kernels_with_their_launch():
    assert cli("export", gpu_job(rank=3), "-o", "job.parquet").returncode == 0
    kernel = next(row for row in rows_in("job.parquet") if row["kind"] == "kernel")
    wanted = {"name": "gemm", "rank": 3, "device": 0, "stream": 9, "operator": "aten::linear"}
    wanted |= {"start_ns": (START_US + 200) * 1000, "launch_ns": (START_US + 150) * 1000}
    assert {key: kernel[key] for key in wanted} == wanted


def test_steps_cut_out_a_slice(run):
    for ending in ENDINGS:
        result = cli("export", run.path, "--steps", "1:3", "-o", f"slice{ending}")
        assert result.returncode == 0, result.stderr
    assert len(Perfetto("slice.pftrace").named("aten::relu")) == 2
    assert {row["step"] for row in rows_in("slice.parquet")} == {1, 2}
    chrome = Path("slice.json").read_bytes()
    assert sum(it["name"] == "aten::relu" for it in json.loads(chrome)["traceEvents"]) == 2
    assert gzip.decompress(Path("slice.json.gz").read_bytes()) == chrome
    beyond = cli("export", run.path, "--steps", "70:80", "-o", "none.pftrace")
    assert (beyond.returncode, Path("none.pftrace").exists()) == (1, False)
    assert "no recorded step" in beyond.stderr


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_file_is_replaced_only_by_force_and_only_by_a_whole_one(run, ending):
    target = Path("out", f"mine{ending}")
    target.parent.mkdir()
    target.write_text("mine")
    refused = cli("export", run.path, "-o", target)
    assert refused.returncode == 1 and "--force" in refused.stderr
    with pytest.raises(FileExistsError):
        run.export(target)
    # A limit on the size of files stands in for a full disk.
    limited = 'ulimit -f 1 && exec "$@"'
    full = execute("sh", "-c", limited, "sh", OPSCOPE, "export", run.path, "-o", target, "--force")
    assert full.returncode == 1 and f"cannot write {target}" in full.stderr
    assert [it.read_text() for it in target.parent.iterdir()] == ["mine"]
    assert run.export(target, force=True).stat().st_size > 500


def test_wrong_requests_name_their_cause(run):
    job = gpu_job()
    for arguments, code, cause in [
        ([run.path, "-o", "out.txt"], 2, ".pftrace"),
        ([run.path, "-o", "out.parquet.gz"], 2, ".pftrace"),
        ([run.path], 2, "--output"),
        ([run.path, "-o", "absent/out.html"], 1, "No such file"),
        (["absent", "-o", "out.parquet"], 1, "absent does not exist"),
        ([job, "-o", job, "--force"], 2, "one of the traces being read"),
    ]:
        result = cli("export", *arguments)
        assert (result.returncode, cause in result.stderr) == (code, True), result.stderr
    assert sorted(os.listdir()) == sorted([job.name, run.path.name])


def test_damage_is_reported_when_exporting():
    job = gpu_job()
    job.write_text(job.read_text()[:-60])
    result = cli("export", job, "-o", "cut.pftrace")
    assert result.returncode == 0 and "Warning:" in result.stderr and "Lost:" in result.stderr
    with pytest.warns(RuntimeWarning, match="job.json"):
        opscope.load(job).export("cut.folded")


@pytest.mark.parametrize(
    ("package", "extra", "words"),
    [
        ("pyarrow", "parquet", ["export", "job.json", "-o", "job.parquet"]),
        ("duckdb", "sql", ["sql", "job.json", "SELECT 1"]),
        ("pyarrow", "sql", ["sql", "job.json", "SELECT 1"]),
        ("ray", "ray", ["report", "job.json", "--ray", "127.0.0.1:1"]),
    ],
)
def test_a_missing_extra_names_its_install_line(package, extra, words):
    gpu_job()
    Path("hidden").mkdir()
    Path("hidden", f"{package}.py").write_text("raise ImportError('not installed')")
    result = cli(*words, env={"PYTHONPATH": "hidden"})
    assert result.returncode == 1
    assert f"pip install 'opscope[{extra}]'" in result.stderr and "Traceback" not in result.stderr


def test_reading_needs_no_torch():
    Path("hidden").mkdir()
    Path("hidden/torch.py").write_text("raise SystemExit('torch was imported')")
    result = cli("sql", gpu_job(), "FROM steps", env={"PYTHONPATH": "hidden"})
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("command", ["run", "report", "diff", "export", "sql", "doctor"])
def test_help_has_an_example(command):
    assert f"\n  opscope {command}" in cli(command, "--help").stdout.split("Example")[1]
