import shutil
import sys

import opscope
import pytest
import torch
from support import REPOSITORY, execute
from tracing_support import operators


@pytest.mark.any_torch  # The Python tests build the same sources against each version.
@pytest.mark.skipif(
    torch.version.cuda is not None and not shutil.which("nvcc"),
    reason="find_package(Torch) of a CUDA build of torch needs the CUDA toolkit",
)
def test_the_example_traces_and_trains_as_eager_does():
    prefixes = f"{opscope.cmake_prefix_path};{torch.utils.cmake_prefix_path};{sys.base_prefix}"
    settings = [
        f"-DCMAKE_PREFIX_PATH={prefixes}",
        "-DOPSCOPE_OPTIMIZATION=-O0",
        # conda's torch needs libraries from its own environment, a newer libstdc++ among them.
        "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined,--disable-new-dtags",
    ]
    for command in (
        ["cmake", "-GNinja", "-Bbuild", *settings, REPOSITORY / "examples/libtorch_trace"],
        ["cmake", "--build", "build", "--parallel", "2"],
        ["build/replay"],
    ):
        result = execute(*command, timeout=900)
        assert result.returncode == 0, result.stdout + result.stderr
    text, counts = result.stdout.split("\n}\n")
    graph = opscope.Graph.parse(text + "}")
    assert [value.name for value in graph.inputs] == ["input.0", "weight"]
    assert {"prim::If", "prim::FusionGroup"} <= set(operators(graph))
    assert counts.startswith("16 replays\n2 eager calls: a branch")
