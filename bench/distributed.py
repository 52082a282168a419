"""Jobs of many ranks. Usage: distributed.py [scale] [overhead] [critical_path]"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import opscope
import targets
import torch
import workloads
from torch import distributed

OPSCOPE = str(Path(sys.executable).with_name("opscope"))
REPOSITORY = Path(__file__).parents[1]


def hung_ranks(folder: Path) -> list[str]:
    """The exports of a rank that waits and of one that never arrives, from a real job."""
    program = REPOSITORY / "tests/python/programs/ranks.py"
    command = [OPSCOPE, "run", "-o", "trace", str(program), "never_arrives", "2"]
    job = subprocess.Popen(command, cwd=folder, start_new_session=True, stderr=subprocess.DEVNULL)
    while not (folder / "stuck").exists():
        time.sleep(0.1)
    time.sleep(2)
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    exports = []
    for row in sorted(
        (row for row in opscope.load(folder / "trace").report("processes").rows if row["steps"]),
        key=lambda row: row["rank"],
    ):
        export = folder / f"rank{row['rank']}.json"
        subprocess.run(
            [OPSCOPE, "export", row["file"], "-o", export], check=True, capture_output=True
        )
        exports.append(export.read_text())
    return exports


def write_ranks(exports: list[str], count: int, folder: Path) -> None:
    """Copies of the waiting rank, but for the last."""
    process_payload = 1
    members = json.dumps(",".join(map(str, range(count))))
    folder.mkdir()
    documents = [json.loads(it.replace('"0,1"', members)) for it in exports]
    for rank in range(count):
        document = documents[rank == count - 1]
        for event in document["traceEvents"]:
            payload = event.get("args", {}).get("opscope", [None])
            if payload[0] == process_payload:
                payload[2][2] = rank
        (folder / f"{rank}.json").write_text(json.dumps(document))


def hang_cost(folder: Path, count: int) -> tuple[float, float]:
    """Seconds and MiB."""
    command = [
        "time",
        "-f",
        "%e %M",
        OPSCOPE,
        "report",
        str(folder),
        "--view",
        "hang",
        "--format",
        "json",
    ]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert [row["rank"] for row in json.loads(done.stdout)["rows"] if row["culprit"]] == [count - 1]
    seconds, kib = done.stderr.split()[-2:]
    return float(seconds), int(kib) / 1024


def scale() -> None:
    """The hang view of synthetic ranks"""
    costs = {}
    with tempfile.TemporaryDirectory() as name:
        exports = hung_ranks(Path(name))
        for count in (256, 1024):
            write_ranks(exports, count, Path(name, str(count)))
            costs[count] = sorted(hang_cost(Path(name, str(count)), count) for _ in range(3))[1]
    targets.show("1,024 ranks", costs[1024][0], "s", most=5)
    targets.show("1,024 ranks, memory", costs[1024][1], "MiB")
    targets.show("time, against 256 ranks", costs[1024][0] / costs[256][0], "x", most=5)
    targets.show("memory, against 256 ranks", costs[1024][1] / costs[256][1], "x", most=5)


def all_reduce_us(group: Any) -> float:
    tensor, times = torch.ones(8), []
    for _ in range(3000):
        start = time.perf_counter()
        distributed.all_reduce(tensor, group=group)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def ddp_rank(rank: int, folder: str) -> None:
    distributed.init_process_group(
        "gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2
    )
    model, batch = workloads.reference_model()
    step = workloads.training_step(torch.nn.parallel.DistributedDataParallel(model), **batch)
    alone = distributed.new_group([0])
    times = []
    for _ in range(100):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    bare_us = all_reduce_us(alone) if rank == 0 else 0
    with opscope.profile(f"{folder}/{rank}", level="modules") as run:
        for _ in range(10):
            step()
    calls = sum(row["calls"] for row in run.report("collectives").rows) / 10
    if rank == 0:
        with opscope.profile(f"{folder}/alone", level="modules"):
            added_us = all_reduce_us(alone) - bare_us
        targets.show("added to a collective, with its range", added_us, "µs")
        targets.show("collectives in a step", calls, "")
        targets.show(
            "added to a step", calls * added_us / 1e4 / statistics.median(times), "%", most=1
        )
    distributed.destroy_process_group()
    sys.exit(rank == 0 and targets.verdict())


def overhead() -> None:
    """Recording the collectives of the reference workload under DDP, on two ranks"""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(ddp_rank, (folder,), 2)


def critical_path() -> None:
    """Shares of one step's critical path, in points above those of HolisticTraceAnalysis"""
    from hta.trace_analysis import TraceAnalysis

    logging.disable()
    traces = REPOSITORY.parent / "shared/traces/public"
    for name in ("hta_nccl", "hta_diff_control", "hta_diff_test", "hta_ns_resolution"):
        path = traces / f"{name}.json.gz"
        if not path.exists():
            print(f"  {path} is absent, so it is skipped")
            continue
        recording = opscope.load(path)
        step = recording.report("steps").rows[1]["step"]
        kinds = recording.report("critical-path", steps=(step, step + 1)).tables["kinds"]
        ours = {row["kind"]: 100 * row["share"] for row in kinds}
        with contextlib.redirect_stdout(None):
            analysis = TraceAnalysis(trace_files={0: str(path)}, trace_dir=str(traces))
            graph, _ = analysis.critical_path_analysis(0, "ProfilerStep", 1)
            theirs = graph.summary()
        for label, own, peer in (
            ("GPU compute", ours.get("kernel", 0) + ours.get("copy", 0), "gpu_compute_bound"),
            ("communication", ours.get("communication", 0), "gpu_communication_bound"),
        ):
            targets.show(f"{name}, {label}, {own:.1f}%", own - theirs.get(peer, 0), "points")


if __name__ == "__main__":
    parts = {"scale": scale, "overhead": overhead, "critical_path": critical_path}
    sys.exit(targets.run_parts(parts, __doc__, torch.__version__))
