"""Rehearses scripts/check_gpu.sh from the wheel that `make wheel` built."""

import os
import subprocess
import sys
from pathlib import Path

import opscope

REPOSITORY = Path(__file__).parents[2]
NEED_A_GPU = {
    *("build_allocator_adapter", "other_stalls", "memory_native", "memory_expandable"),
    *("heavy_layer_graphed", "heavy_layer_reduce_overhead", "overhead"),
}


def check_gpu(folder, *arguments, **env):
    done = subprocess.run(
        [REPOSITORY / "scripts/check_gpu.sh", folder, *arguments],
        env={**os.environ, "PYTHON": sys.executable, **env},
        cwd=folder.parent,
        text=True,
        stdout=subprocess.PIPE,
        timeout=480,
    )
    lines = (folder / "results.md").read_text().splitlines()[2:]
    return done, dict(map(str.strip, line.split("|")[1:3]) for line in lines)


def test_the_checks_pass_on_the_stand_in(tmp_path):
    (wheel,) = sorted(REPOSITORY.glob("dist/*.whl"), key=os.path.getmtime)[-1:]
    done, results = check_gpu(tmp_path / "out", "--stand-in", WHEEL=str(wheel))
    others = {name: result for name, result in results.items() if result != "passed"}
    assert (others, done.returncode) == (dict.fromkeys(NEED_A_GPU, "needs a GPU"), 0), done.stdout
    kept = tmp_path / "out/same_kernels_transformer"
    assert opscope.load(kept / "recording").report("kernels").rows
    assert opscope.load(kept / "torch_profiler.json.gz").report("ops").rows


def test_it_goes_on_after_failures_and_says_so(tmp_path):
    done, results = check_gpu(tmp_path / "out", "--only", "memory", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1 and "there is no GPU" in done.stdout
    assert results["device"] == results["memory_native"] == results["memory_expandable"] == "FAILED"
