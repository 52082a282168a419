"""Measures opscope on models that Inductor compiles. docs/benchmarks.md has the method.

Usage: inductor.py [PART...], where the parts are overhead, compilation and models.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import opscope
import torch
import workloads
from overhead import Observer, added_shares, empty_callback, recorder, torch_profiler
from targets import run_parts, show

FIRST_STEP = """
import time, torch, workloads
model, batch = workloads.reference_model()
step = workloads.training_step(torch.compile(model), **batch)
start = time.perf_counter()
step()
print(time.perf_counter() - start)
"""


def overhead() -> None:
    """Added time on the compiled reference workload"""
    model, batch = workloads.reference_model()
    step = workloads.training_step(torch.compile(model), **batch)
    step()
    observers: dict[str, Observer] = {
        "nothing (the noise)": contextlib.nullcontext,
        "empty callback, nodes and scopes only": lambda: empty_callback(operators=False),
        "outside a window": recorder(steps="1000000:"),
        "torch.profiler": torch_profiler(),
        "ops": recorder(),
        "modules": recorder(level="modules"),
    }
    bare, added = added_shares(step, observers, rounds=200, steps=14)
    show("bare step", bare * 1e3, "ms")
    for name, share in added.items():
        show(name, share * 100, "%", most=3 if name == "modules" else None)


def _first_step_seconds(folder: Path, cache: str, recorded: bool) -> float:
    command = [sys.executable, "-c", FIRST_STEP]
    if recorded:
        options = ["--level", "modules", "--force", "-o", str(folder / "trace")]
        command = [str(Path(sys.executable).with_name("opscope")), "run", *options, "--", *command]
    variables = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(folder / cache)}
    here = Path(__file__).parent
    return float(
        subprocess.check_output(command, cwd=here, env=variables, stderr=subprocess.DEVNULL)
    )


def compilation() -> None:
    """The first step of the compiled reference workload, with and without opscope"""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _first_step_seconds(folder, "cache", False)  # Builds the kernels' libraries.
        ratios: dict[str, list[float]] = {"compiling": [], "loading from the cache": []}
        for turn in range(6):
            seconds = {}
            for recorded in (True, False) if turn % 2 else (False, True):
                for part in ("fxgraph", "aotautograd"):
                    shutil.rmtree(folder / "cache" / part)
                for way in ratios:
                    seconds[way, recorded] = _first_step_seconds(folder, "cache", recorded)
            for way, values in ratios.items():
                values.append(seconds[way, True] / seconds[way, False])
        for way, values in ratios.items():
            show(f"{way}, without opscope", seconds[way, False], "s")
            show(f"{way}, added", (statistics.median(values) - 1) * 100, "%", most=3)


def _leaf_share(step: workloads.Step) -> float:
    step()
    with tempfile.TemporaryDirectory() as folder:
        with opscope.profile(folder, "modules") as run:
            for _ in range(5):
                step()
        root, *rows = (row for row in run.report("modules").rows if row["root"])
    leaves = [
        row
        for row in rows
        if row["type"] != "guards and wrappers"
        and not any(other["path"].startswith(row["path"] + ".") for other in rows)
    ]
    return float(sum(row["total_ns"] for row in leaves) / root["total_ns"])


def models() -> None:
    """The share of a model's time that its leaf modules hold"""
    for make in (workloads.distilgpt2_model, workloads.llama_model, workloads.resnet18_model):
        model, batch = make()
        for way, module in (("eager", model), ("compiled", torch.compile(model))):
            share = _leaf_share(workloads.training_step(module, **batch))
            name = f"{make.__name__.removesuffix('_model')}, {way}"
            show(name, share * 100, "%", least=90 if way == "compiled" else None)


if __name__ == "__main__":
    parts = {"overhead": overhead, "compilation": compilation, "models": models}
    sys.exit(run_parts(parts, __doc__, torch.__version__))
