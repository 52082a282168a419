import shutil
import sys

import opscope
import pytest
import torch
from support import OUTSIDE, REPOSITORY, calls, execute, modules


@pytest.mark.skipif(
    torch.version.cuda is not None and not shutil.which("nvcc"),
    reason="find_package(Torch) of a CUDA build of torch needs the CUDA toolkit",
)
def test_the_example_builds_against_the_installed_package_and_reports():
    prefixes = f"{opscope.cmake_prefix_path};{torch.utils.cmake_prefix_path};{sys.base_prefix}"
    # conda's torch needs libraries from its own environment, a newer libstdc++ among them.
    linking = "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined,--disable-new-dtags"
    for command in (
        [
            "cmake",
            "-GNinja",
            "-Bbuild",
            linking,
            REPOSITORY / "examples/libtorch",
            "-DOPSCOPE_OPTIMIZATION=-O0",
            f"-DCMAKE_PREFIX_PATH={prefixes}",
        ],
        ["cmake", "--build", "build", "--parallel", "2"],
        ["build/train", "ops", "ops"],
        ["build/train", "modules", "modules"],
    ):
        result = execute(*command, timeout=900)
        assert result.returncode == 0, result.stdout + result.stderr
    for level in ("ops", "modules"):
        recording = opscope.load(level)
        rows = modules(recording)
        assert [(path, row["type"], row["calls"]) for path, row in rows.items()] == [
            ("", "Net", 50),
            ("hidden", "Linear", 50),
            ("output", "Linear", 50),
            (OUTSIDE, "", 0),
        ]
        assert rows["hidden"]["backward_ns"] > rows["output"]["backward_ns"] > 0
        assert calls(recording, module="hidden")["AddmmBackward0"] == 50
        assert (recording.report().steps, calls(recording)["update"]) == (50, 50)
    assert calls(opscope.load("ops"))["aten::addmm"] == 100
