"""The recorder and the real torch adapter under ThreadSanitizer."""

import os
import subprocess
from pathlib import Path

import opscope
import pytest
import torch
from opscope import _adapter

REPOSITORY = Path(__file__).parents[2]
FOLDERS = ["format", "machine", "record", "adapters/torch", "adapters/cupti", "adapters/libtorch"]
# torch is not instrumented, so the sanitizer cannot see how it orders its own work. It takes
# the unlock that ends torch's removeCallback, a tail call, for one of the adapter's own.
SUPPRESSIONS = (
    "called_from_lib:libtorch_cpu.so\ncalled_from_lib:libc10.so\nmutex:^register_callback$\n"
)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    build = tmp_path_factory.mktemp("build")
    sources = [it for name in FOLDERS for it in sorted(REPOSITORY.glob(f"src/{name}/*.cpp"))]
    sources.append(Path(__file__).with_name("stress.cpp"))
    (build / "all.cpp").write_text("".join(f'#include "{source}"\n' for source in sources))
    (build / "suppressions").write_text(SUPPRESSIONS)
    flags = [flag for flag in _adapter.compile_flags() if flag not in ("-shared", "-O2")]
    api = Path(torch.__file__).parent / "include/torch/csrc/api/include"
    flags += [f"-I{folder}" for folder in (REPOSITORY / "src", REPOSITORY / "include", api)]
    command = [*_adapter.find_compiler(), "-fsanitize=thread", "-g1", "all.cpp", "-o", "stress"]
    subprocess.run([*command, *flags], cwd=build, check=True)
    return build / "stress"


@pytest.mark.parametrize("seed", range(int(os.environ.get("OPSCOPE_FUZZ_ROUNDS", 2))))
@pytest.mark.parametrize("level", ["modules", "shapes"])
def test_random_starts_stops_forks_and_threads_race_nowhere(program, level, seed, tmp_path):
    options = f"suppressions={program.with_name('suppressions')} die_after_fork=0"
    result = subprocess.run(
        [program, tmp_path, level, str(seed)],
        env={**os.environ, "TSAN_OPTIONS": options},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert (result.returncode, "ThreadSanitizer" in result.stderr) == (0, False), result.stderr
    assert "recording stopped" in result.stderr
    table = opscope.load(tmp_path / "whole").report("ops")
    calls = {row["name"]: row["calls"] for row in table.rows}
    batches = sum(count for name, count in calls.items() if name.startswith("batch"))
    assert batches == int(result.stdout) > 0
    # At the highest level, no other session makes the adapter change its callbacks.
    assert calls.get("aten::sin") == (batches if level == "shapes" else None)
    assert calls["child"] > 0
    assert "unnamed_records" not in table.lost
