"""The parts of run.py that count how often diff is right."""

from __future__ import annotations

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import opscope
from targets import show


def record_run(folder: str, *options: str) -> str:
    trace = tempfile.mkdtemp(dir=folder)
    program = Path(__file__).with_name("recorded_run.py")
    subprocess.run([sys.executable, program, trace, *options], check=True)
    return trace


def count_quiet(pairs: Iterable[tuple[str, str]]) -> int:
    return sum(not any(row["significant"] for row in opscope.diff(*it).rows) for it in pairs)


def show_planted(runs: list[str], layers: list[str], folder: str, *options: str) -> None:
    found = 0
    for before, layer in zip(runs, layers, strict=False):
        first = opscope.diff(before, record_run(folder, "--slow", layer, *options)).rows[0]
        found += first["name"] == layer and first["significant"]
    show("of 4 with 10% of a step planted, name its layer first", found, "", least=4)


def diff() -> None:
    """Comparisons of runs of the reference workload, each in a process of its own"""
    layers = ["transformer.h.2.mlp", "transformer.h.0.attn.c_attn", "transformer.h.3", "lm_head"]
    with tempfile.TemporaryDirectory() as folder:
        runs = [record_run(folder) for _ in range(21)]
        quiet = count_quiet(itertools.pairwise(runs))
        show("of 20 with unchanged code, flag nothing", quiet, "", least=19)
        show_planted(runs, layers, folder)


def levels() -> None:
    """Comparisons of runs that take the three levels in turn"""
    layers = {
        "reference": ["transformer.h.2.mlp", "transformer.h.0.ln_1", "transformer.h.3", "lm_head"],
        "resnet18": [
            "resnet.embedder.pooler",
            "resnet.encoder.stages.0.layers.1",
            "resnet.encoder.stages.3.layers.1.layer.0.convolution",
            "classifier",
        ],
    }
    for model, steps in (("reference", "100"), ("resnet18", "30")):
        print(f" {model}")
        options = ("--model", model, "--steps", steps)
        with tempfile.TemporaryDirectory() as folder:
            runs = [
                record_run(folder, "--level", level, *options)
                for level in ("modules", "ops", "shapes") * 7
            ]
            quiet = count_quiet(itertools.pairwise(runs))
            show("of 20 between two levels, flag nothing", quiet, "", least=19)
            quiet = count_quiet(zip(runs, runs[3:], strict=False))
            show("of 18 at one level, flag nothing", quiet, "")
            show_planted(runs, layers[model], folder, "--level", "shapes", *options)


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(process.kill)
        yield


def neighbours() -> None:
    """Comparisons of a run on every core with runs beside one or two busy processes"""
    for model, steps in (("reference", "100"), ("resnet18", "20")):
        print(f" {model}")
        threads = str(len(os.sched_getaffinity(0)))
        options = ("--model", model, "--steps", steps, "--threads", threads)
        with tempfile.TemporaryDirectory() as folder:
            alone = record_run(folder, *options)
            same, doubled = [], []
            for count in (1, 2):
                with busy_processes(count):
                    same += [record_run(folder, *options) for _ in range(5)]
                    doubled += [record_run(folder, "--twice", *options) for _ in range(2)]
            quiet = count_quiet((alone, it) for it in same)
            show("of 10 with unchanged code, flag nothing", quiet, "", least=9)
            tripped = sum(opscope.diff(alone, it).facts["slowdown"] > 0.25 for it in doubled)
            show("of 4 with twice the work, trip a gate of 25%", tripped, "", least=4)
