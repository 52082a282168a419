"""The GPU path without a GPU: against CUPTI's real headers, and a stand-in for its library."""

import ctypes

import pytest
import torch
from opscope import _gpu
from support import REPOSITORY, run_tests


def test_the_scenarios_pass_against_the_stand_in(cupti_stand_in):
    run_tests(REPOSITORY / "tests/cupti/scenarios.py", env=cupti_stand_in)


@pytest.mark.skipif(not torch.version.cuda, reason="this torch has no CUDA allocator")
def test_the_allocators_adapter_builds_against_torchs_headers():
    assert ctypes.CDLL(_gpu.allocator_adapter()).opscope_track_cuda_memory
