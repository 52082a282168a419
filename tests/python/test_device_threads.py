"""Autograd runs a device's backward pass on a thread of its own. A PrivateUse1 device changes a
process for good, so the tests on one have their own."""

from pathlib import Path

import pytest
from opscope import _adapter
from support import check, run_tests

pytestmark = pytest.mark.any_torch


def test_modules_steps_and_backward_on_a_device(tmp_path):
    here, library = Path(__file__).parent, tmp_path / "host_device.so"
    flags = [*_adapter.compile_flags(), "-O0", "-o", library]
    check(*_adapter.find_compiler(), here / "host_device.cpp", *flags)
    run_tests(here / "on_host_device.py", env={"HOST_DEVICE": str(library)})
