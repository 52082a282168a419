"""The GPU path without a GPU: against CUPTI's real headers, and a stand-in for its library."""

import ctypes
import sys
from pathlib import Path

import pytest
import torch
from opscope import _adapter, _gpu
from support import REPOSITORY, execute

STAND_IN = REPOSITORY / "tests" / "cupti"


def test_the_scenarios_pass_against_the_stand_in():
    headers = [file.parent for file in _gpu._nvidia_files("include/cupti_activity.h")]
    headers += [file.parents[1] for file in _gpu._nvidia_files("include/crt/host_defines.h")]
    library = Path("stand_in.so").absolute()
    built = execute(
        *_adapter.find_compiler(),
        *("-std=c++20", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library),
        *(f"-I{folder}" for folder in [REPOSITORY / "src", *headers]),
        *STAND_IN.glob("*.cpp"),
    )
    assert built.returncode == 0, built.stderr
    command = (sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider")
    result = execute(*command, STAND_IN / "scenarios.py", env={"OPSCOPE_CUPTI": str(library)})
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.skipif(not torch.version.cuda, reason="this torch has no CUDA allocator")
def test_the_allocators_adapter_builds_against_torchs_headers():
    assert ctypes.CDLL(_gpu.allocator_adapter()).opscope_track_cuda_memory
